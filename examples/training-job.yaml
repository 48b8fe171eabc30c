# Training workers on the host network, each with its own SSH port, so that
# workers and jobs can share a node. The launcher's host file, in rank order:
#
#   kubectl hostports endpoints -l job-name=train --port ssh --type InternalIP \
#     --wait --min-pods 3 -o hostport
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 3
  template:
    metadata:
      annotations:
        request.hostports.dev/ssh: tcp
    spec:
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      restartPolicy: Never
      terminationGracePeriodSeconds: 1
      containers:
      - name: worker
        # Stands in for "sshd -D -p $(HOSTPORT_SSH)": it ends after one connection.
        image: busybox:1.37
        command: [busybox, nc, -l, -p, $(HOSTPORT_SSH)]

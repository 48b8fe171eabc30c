apiVersion: v2
name: hostport-scheduler
description: A scheduler that picks a pod's node and its host ports together.
type: application
version: 0.3.0
appVersion: 0.3.0
keywords: [scheduler, hostport]

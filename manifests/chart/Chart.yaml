apiVersion: v2
name: hostport-scheduler
description: A scheduler that picks a pod's node and its host ports together.
type: application
version: 0.2.0
appVersion: 0.2.0
keywords: [scheduler, hostport]

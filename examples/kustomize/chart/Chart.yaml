apiVersion: v2
name: web
description: Stands for someone else's chart. It fixes a host port, and has no value for annotations.
version: 1.0.0

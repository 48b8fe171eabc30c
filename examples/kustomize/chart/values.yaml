replicas: 3
image: localhost/hostport-examples:latest

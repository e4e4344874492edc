apiVersion: v2
name: toolyard
description: The place where an agent's tool calls run
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.25.0-0"

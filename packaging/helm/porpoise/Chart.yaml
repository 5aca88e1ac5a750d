apiVersion: v2
name: porpoise
description: A workflow scheduler, as a gateway and pools of workers
type: application
version: 0.1.0
appVersion: "0.1.0"

apiVersion: v2
name: greeter
description: Serves one page with a greeting.
version: 1.0.0
appVersion: "1"

apiVersion: v2
name: fleet
description: The chart that `make demo` checks. The chart is sound; its images are not.
version: 1.4.0
appVersion: "1.4.0"

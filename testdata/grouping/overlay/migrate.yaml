apiVersion: batch/v1
kind: Job
metadata: {name: migrate}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: migrate, image: shop/migrate}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data: {level: debug}

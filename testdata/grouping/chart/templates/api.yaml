apiVersion: apps/v1
kind: Deployment
metadata: {name: "{{ .Release.Name }}-api"}
spec:
  selector: {matchLabels: {app: api}}
  template:
    metadata: {labels: {app: api}}
    spec:
      containers: [{name: api, image: "{{ .Values.image }}"}]
---
apiVersion: v1
kind: Service
metadata: {name: "{{ .Release.Name }}-api"}
spec:
  selector: {app: api}
  ports: [{port: 80}]
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: "{{ .Release.Name }}"}

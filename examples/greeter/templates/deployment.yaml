apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      app.kubernetes.io/instance: {{ .Release.Name }}
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: {{ .Release.Name }}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: web
          image: {{ .Values.image | quote }}
          env:
            - name: GREETING
              value: {{ .Values.greeting | quote }}
          command:
            - sh
            - -c
            - |
              [ -n "$GREETING" ] || { echo "there is nothing to say" && exit 1; }
              echo "$GREETING" >/tmp/index.html
              exec busybox httpd -f -p 8080 -h /tmp
          readinessProbe:
            httpGet: {path: /, port: 8080}
            periodSeconds: 1

apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-check
  annotations:
    helm.sh/hook: post-install,post-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 2
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: check
          image: {{ .Values.image | quote }}
          command:
            - sh
            - -c
            - |
              address=${{ .Release.Name | upper | replace "-" "_" }}_SERVICE_HOST
              for attempt in 1 2 3 4 5; do
                timeout 2 busybox wget -q -O /tmp/page "http://$address" && echo "the page is served" && exit
                sleep 1
              done
              exit 1

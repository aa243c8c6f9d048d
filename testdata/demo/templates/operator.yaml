apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-operator
spec:
  selector:
    matchLabels: {app: operator}
  template:
    metadata:
      labels: {app: operator}
    spec:
      containers:
        - name: operator
          image: {{ .Values.registry }}/{{ .Values.operator.repository }}:{{ .Values.operator.tag | default .Chart.AppVersion }}
          env:
            - name: RELATED_IMAGE_AGENT
              value: {{ .Values.registry }}/{{ .Values.agent.repository }}:{{ .Values.agent.tag }}
        - name: gateway
          image: {{ .Values.registry }}/{{ .Values.gateway.repository }}:{{ .Values.gateway.tag }}

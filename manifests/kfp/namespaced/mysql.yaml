# The stock database has no password and no probe.
apiVersion: apps/v1
kind: Deployment
metadata: {name: mysql, namespace: kubeflow}
spec:
  template:
    spec:
      containers:
        - name: mysql
          env:
            - {name: MYSQL_ALLOW_EMPTY_PASSWORD, $patch: delete}
            - name: MYSQL_ROOT_PASSWORD
              valueFrom: {secretKeyRef: {name: mysql-secret, key: password}}
          readinessProbe:
            tcpSocket: {port: mysql}
            periodSeconds: 5

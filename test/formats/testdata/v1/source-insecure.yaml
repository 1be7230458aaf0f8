apiVersion: v1
data:
  insecureSkipVerify: dHJ1ZQ==
  password: bm90IGEgcmVhbCBwYXNzd29yZA==
  url: aHR0cHM6Ly90ZXN0LmV4YW1wbGUuY29tL3Nkaw==
  user: ZmVycnk=
kind: Secret
metadata:
  labels:
    vmferry.io/source: test
  name: source-test

apiVersion: v1
data:
  record.json: |-
    {
      "formatVersion": 2,
      "id": "import-prod-vm-42",
      "key": "d312ddf1a2",
      "holder": {
        "namespace": "default",
        "workflowId": "import-prod-vm-42",
        "firstRunId": "0195f3a2-7c41-7b0e-9d26-5a8e1f4c3b70"
      },
      "input": {
        "source": "prod",
        "vm": "vm-42",
        "namespace": "tenant-shop",
        "name": "crm-db",
        "storageClass": "replicated",
        "warm": true,
        "engine": "forklift",
        "cutover": "2027-03-06 22:00 Europe/Berlin",
        "forceStopAfter": "10m",
        "instanceType": "u1.large",
        "instanceProfile": "rhel.9",
        "diskBus": "virtio",
        "networks": {
          "VM Network": "backend"
        },
        "checks": [
          "agent",
          "tcp:5432",
          "http:8080/healthz"
        ],
        "onVerifyFailure": "rollback",
        "hooks": {
          "beforeShutdown": [
            "drain"
          ],
          "afterStart": [
            "update-dns"
          ],
          "afterRollback": [
            "restore-dns"
          ]
        },
        "notify": [
          "chat"
        ]
      },
      "wave": "wave-01-2027-03-06",
      "app": {
        "record": "app-3f9a1c07be",
        "name": "crm",
        "wave": "wave-01",
        "tier": 1,
        "size": 2,
        "hooks": {
          "beforeShutdown": [
            "drain"
          ],
          "afterStart": [
            "update-dns"
          ],
          "afterRollback": [
            "restore-dns"
          ]
        }
      },
      "vcenterUUID": "6f1c2a34-9b7e-4d10-8a55-0c3e7d9f1b22",
      "vm": {
        "id": "vm-42",
        "name": "CRM DB (Köln)",
        "path": "/dc1/vm/prod/CRM DB (Köln)",
        "instanceUUID": "50124c1e-33aa-4f6b-b1d7-92e0a6c4d851",
        "host": "esx-1",
        "guestId": "rhel9_64Guest",
        "power": "poweredOn",
        "connection": "connected",
        "template": true,
        "toolsRunning": true,
        "cpus": 8,
        "coresPerSocket": 2,
        "memoryMiB": 32768,
        "firmware": {
          "efi": true,
          "secureBoot": true
        },
        "tpm": true,
        "disks": [
          {
            "key": 2000,
            "label": "Hard disk 1",
            "file": "[ds-1] crm-db/crm-db.vmdk",
            "datastore": "ds-1",
            "bytes": 42949672960,
            "bus": "scsi",
            "controller": 0,
            "unit": 0
          },
          {
            "key": 32017,
            "label": "Hard disk 2",
            "file": "[ds-2] crm-db/crm-db_1.vmdk",
            "datastore": "ds-2",
            "bytes": 2199023255552,
            "bus": "nvme",
            "controller": 1,
            "unit": 2,
            "independent": true,
            "rdm": true,
            "shared": true,
            "encrypted": true
          }
        ],
        "nics": [
          {
            "mac": "00:50:56:9a:01:02",
            "network": "VM Network",
            "networkId": "network-7"
          }
        ],
        "changeTracking": true,
        "snapshots": 1,
        "needsConsolidation": true,
        "faultTolerance": true,
        "precopySnapshots": [
          "snapshot-81"
        ],
        "passthrough": [
          "PCI device 0"
        ],
        "removable": [
          "CD/DVD drive 1"
        ]
      },
      "wasRunning": true,
      "target": {
        "namespace": "tenant-shop",
        "name": "crm-db",
        "storageClass": "replicated",
        "profile": "rhel.9",
        "disks": [
          "crm-db-0",
          "crm-db-1"
        ],
        "node": "node-3",
        "addresses": [
          "192.0.2.17"
        ]
      },
      "hardware": {
        "instanceType": "u1.large",
        "sockets": 4,
        "coresPerSocket": 2,
        "memoryMiB": 32768,
        "profile": "rhel.9",
        "firmware": {
          "efi": true,
          "secureBoot": true
        },
        "firmwareField": true,
        "diskBus": "virtio",
        "networks": [
          "backend"
        ]
      },
      "notCarriedOver": [
        "the contents of the TPM"
      ],
      "warnings": [
        "The guest may need virtio drivers."
      ],
      "stage": "committed",
      "transfer": {
        "engine": "forklift",
        "reason": "the import is warm",
        "staging": "vmferry-staging",
        "inPlace": true,
        "checksums": [
          {
            "disk": "crm-db-0",
            "sha256": "0123abcd0123abcd0123abcd0123abcd0123abcd0123abcd0123abcd0123abcd"
          }
        ],
        "version": "2027-03-01T08:00:00Z",
        "exported": true,
        "files": "9c1185a5"
      },
      "approval": {
        "by": "alice",
        "ticket": "CHG-1042",
        "reason": "quarterly window",
        "givenAt": "2027-03-06T22:01:00Z",
        "at": "2027-03-06T22:10:00Z",
        "expires": "2027-03-06T22:50:00Z"
      },
      "shutdownHookRan": true,
      "shutdown": {
        "requestedAt": "2027-03-06T22:10:00Z",
        "expected": "5m0s",
        "pending": true,
        "restoredAt": "2027-03-06T22:33:00Z"
      },
      "volumes": [
        {
          "disk": "crm-db-0",
          "namespace": "vmferry-staging",
          "claim": "plan-vm-42-x7k2p",
          "claimUID": "a1b2c3d4-0000-4000-8000-000000000001",
          "volume": "pvc-a1b2c3d4",
          "size": "40Gi",
          "reclaimPolicy": "Delete"
        }
      ],
      "active": "source",
      "committedAt": "2027-03-06T22:13:00Z",
      "goingBack": true,
      "verification": {
        "startedAt": "2027-03-06T22:14:00Z",
        "runningAt": "2027-03-06T22:15:00Z",
        "verifiedAt": "2027-03-06T22:16:00Z",
        "checks": [
          {
            "check": "agent",
            "at": "2027-03-06T22:15:00Z"
          },
          {
            "check": "tcp:5432",
            "at": "2027-03-06T22:16:00Z",
            "failure": "connection refused"
          }
        ]
      },
      "retiring": {
        "namespace": "default",
        "workflowId": "retire-import-prod-vm-42",
        "firstRunId": "0195f3a2-7c41-7b0e-9d26-5a8e1f4c3b71"
      },
      "retirement": {
        "name": "retired-CRM DB (Köln)",
        "formerName": "CRM DB (Köln)",
        "adapters": [
          4000
        ],
        "quarantinedAt": "2027-03-06T22:20:00Z",
        "destroyAskedAt": "2027-03-06T22:21:00Z",
        "destroyedAt": "2027-03-06T22:22:00Z"
      },
      "outcome": "RolledBack",
      "error": {
        "code": "VerificationFailed",
        "message": "Check tcp:5432 did not pass."
      },
      "timeline": [
        {
          "at": "2027-03-06T22:10:00Z",
          "what": "shutdown requested",
          "by": "alice",
          "ticket": "CHG-1042",
          "reason": "quarterly window"
        },
        {
          "at": "2027-03-06T22:11:00Z",
          "what": "source off"
        },
        {
          "at": "2027-03-06T22:11:00Z",
          "what": "cutover began with the source off"
        },
        {
          "at": "2027-03-06T22:14:00Z",
          "what": "target started"
        },
        {
          "at": "2027-03-06T22:16:00Z",
          "what": "target verified"
        },
        {
          "at": "2027-03-06T22:17:00Z",
          "what": "accepted without passing verification"
        },
        {
          "at": "2027-03-06T22:30:00Z",
          "what": "rollback requested",
          "by": "bob"
        },
        {
          "at": "2027-03-06T22:33:00Z",
          "what": "source restored"
        },
        {
          "at": "2027-03-06T22:34:00Z",
          "what": "ended RolledBack"
        }
      ],
      "abridged": true,
      "earlier": [
        {
          "id": "first-try",
          "key": "5d41402abc",
          "wave": "pilot",
          "app": "crm",
          "source": "prod",
          "vm": {
            "id": "vm-42",
            "name": "CRM DB (Köln)",
            "path": "/dc1/vm/prod/CRM DB (Köln)"
          },
          "target": {
            "namespace": "tenant-shop",
            "name": "crm-db",
            "storageClass": "replicated",
            "profile": "rhel.9",
            "disks": [
              "crm-db-0",
              "crm-db-1"
            ],
            "node": "node-3",
            "addresses": [
              "192.0.2.17"
            ]
          },
          "engine": "direct",
          "staging": "vmferry-staging",
          "warm": true,
          "upload": true,
          "bytes": 42949672960,
          "outcome": "Failed",
          "error": {
            "code": "VerificationFailed",
            "message": "Check tcp:5432 did not pass."
          },
          "approval": {
            "by": "alice",
            "ticket": "CHG-1042",
            "reason": "quarterly window",
            "givenAt": "2027-03-06T22:01:00Z",
            "at": "2027-03-06T22:10:00Z",
            "expires": "2027-03-06T22:50:00Z"
          },
          "committed": true,
          "startedAt": "2027-03-06T20:30:00Z",
          "endedAt": "2027-03-06T21:00:00Z",
          "expected": "20m0s",
          "outages": [
            {
              "from": "2027-03-06T20:40:00Z",
              "to": "2027-03-06T20:59:00Z",
              "rollback": true
            }
          ],
          "checks": [
            {
              "check": "agent",
              "at": "2027-03-06T22:15:00Z"
            },
            {
              "check": "tcp:5432",
              "at": "2027-03-06T22:16:00Z",
              "failure": "connection refused"
            }
          ],
          "checksums": [
            {
              "disk": "crm-db-0",
              "sha256": "0123abcd0123abcd0123abcd0123abcd0123abcd0123abcd0123abcd0123abcd"
            }
          ],
          "notCarriedOver": [
            "the contents of the TPM"
          ],
          "volumes": [
            {
              "disk": "crm-db-0",
              "namespace": "vmferry-staging",
              "claim": "plan-vm-42-x7k2p",
              "claimUID": "a1b2c3d4-0000-4000-8000-000000000001",
              "volume": "pvc-a1b2c3d4",
              "size": "40Gi",
              "reclaimPolicy": "Delete"
            }
          ],
          "timeline": [
            {
              "at": "2027-03-06T22:10:00Z",
              "what": "shutdown requested",
              "by": "alice",
              "ticket": "CHG-1042",
              "reason": "quarterly window"
            }
          ],
          "abridged": true
        }
      ],
      "forgotten": 3
    }
kind: ConfigMap
metadata:
  labels:
    vmferry.io/id-hash: 05d13bfb790c7ec2d431f860e988f231
    vmferry.io/record: "true"
    vmferry.io/retired: 6f1c2a34-9b7e-4d10-8a55-0c3e7d9f1b22
    vmferry.io/source-name: prod
  name: record-6f1c2a34-9b7e-4d10-8a55-0c3e7d9f1b22-vm-42

namePrefix: dev-
resources: [migrate.yaml]

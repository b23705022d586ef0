"""A stand-in for a Schema Registry, behind HTTP so that real clients can ask it. It judges no compatibility."""

import json
from base64 import b64encode

from tests.support.json_server import JsonServer

LOGIN = "lineage:hush-hush"


class StandInRegistry(JsonServer):
    def __init__(self, tls=None):
        super().__init__(tls)
        self.schemas, self.subjects, self.is_read_only = {}, {}, False

    def answer(self, path, query, headers, body):
        if not headers["authorization"].startswith((f"Basic {b64encode(LOGIN.encode()).decode()}", "Bearer eyJ")):
            return 401, {"error_code": 40101, "message": f"Unauthorized: {headers['authorization']}"}
        match path.strip("/").split("/"), body and json.loads(body):
            case ["schemas", "ids", number], _:
                return 200, self.schemas[int(number)]
            case ["subjects", subject], schema if self.schemas.get(self.subjects.get(subject)) == schema:
                return 200, schema | {"subject": subject, "version": 1, "id": self.subjects[subject]}
            case ["subjects", _, "versions"], _ if self.is_read_only:
                return 403, {"error_code": 40301, "message": "User is denied operation Write"}
            case ["subjects", subject, "versions"], schema:
                self.subjects[subject] = number = len(self.schemas) + 1
                self.schemas[number] = schema
                return 200, {"id": number}
        return 404, {"error_code": 40401, "message": "Subject not found"}

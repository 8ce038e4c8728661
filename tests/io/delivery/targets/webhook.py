import json
from datetime import UTC, datetime
from uuid import uuid4

from tests.io.delivery.harness import Target
from tests.io.net.stub import Stub, answer
from tests.services.servers import Service


class Webhook(Target):
    type = "webhook"
    oversized = 1_000_000
    refused = {"text": "unwelcome"}
    benchmark_records = 10_000

    def prepare(self, stack):
        self.taken, self.stumbling = [], False
        self.service = Service(stack.enter_context(Stub(self.respond)).port)

    def respond(self, request):
        if len(request.body) > self.oversized:
            return answer(413)
        if b"unwelcome" in request.body:
            return answer(400)
        if self.stumbling and len(self.taken) == 3:
            self.stumbling = False
            return answer(500)
        self.taken.append(request.body)
        return answer(202)

    def parameters(self, service):
        return {"url": service.url}

    def received(self):
        return [json.loads(body) for body in list(self.taken)]

    def count(self):
        return len(self.taken)

    def stumble(self):
        self.stumbling = True

    @staticmethod
    def client_loop(parameters, payloads):
        import urllib3

        headers = {
            "Content-Type": "application/json",
            "Ce-Specversion": "1.0",
            "Ce-Source": "rowlift",
            "Ce-Subject": "p",
            "Ce-Type": "io.golioth.data.v1/.s/",
        }
        with urllib3.connection_from_url(parameters["url"]) as pool:
            for payload in payloads:
                headers["Ce-Id"] = headers["Idempotency-Key"] = str(uuid4())
                headers["Ce-Time"] = datetime.now(UTC).isoformat()
                reply = pool.urlopen("POST", "/", payload, headers)
                assert reply.status == 202

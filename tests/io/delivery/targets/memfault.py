from rowlift.model.messages import BINARY
from tests.io.delivery.targets.webhook import Webhook
from tests.io.net.stub import answer


class Memfault(Webhook):
    type = "memfault"
    steps = (
        {"transformer": {"type": "change-content-type", "parameters": {"content_type": BINARY}}},
    )
    needs_device = True

    def respond(self, request):
        if request.headers["Memfault-Project-Key"] != self.name:
            return answer(403)
        if request.headers["Content-Type"] != BINARY:
            return answer(415)
        return super().respond(request)

    def parameters(self, service):
        return {"project_key": self.name, "endpoint": service.url}

    @staticmethod
    def client_loop(parameters, payloads):
        import urllib3

        headers = {"Memfault-Project-Key": parameters["project_key"], "Content-Type": BINARY}
        with urllib3.connection_from_url(parameters["endpoint"]) as pool:
            for n, payload in enumerate(payloads):
                reply = pool.urlopen("POST", f"/api/v0/chunks/d{n % 999}", payload, headers)
                assert reply.status == 202

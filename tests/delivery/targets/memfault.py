from rowlift.model.messages import BINARY
from tests.delivery.targets.webhook import Webhook
from tests.net.stub import answer


class Memfault(Webhook):
    type = "memfault"
    steps = (
        {"transformer": {"type": "change-content-type", "parameters": {"content_type": BINARY}}},
    )
    needs_device = True
    client_loop = None

    def respond(self, request):
        if request.headers["Memfault-Project-Key"] != self.name:
            return answer(403)
        if request.headers["Content-Type"] != BINARY:
            return answer(415)
        return super().respond(request)

    def parameters(self, service):
        return {"project_key": self.name, "endpoint": service.url}

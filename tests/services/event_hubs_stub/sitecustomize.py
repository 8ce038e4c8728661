"""On PYTHONPATH, this puts HTTP requests to a stub in place of the Event Hubs client's AMQP link.

No server exists for Event Hubs. The client still parses, sizes, encodes and wraps errors itself.
"""

import json
from http.client import HTTPConnection
from types import SimpleNamespace

from azure.eventhub import _client_base
from azure.eventhub._pyamqp import error
from azure.eventhub._pyamqp._decode import decode_payload

LIMIT = 256 * 1024


def _post(client, path, body=b""):
    connection = HTTPConnection(client._address.hostname, timeout=20)
    try:
        connection.request("POST", f"/{client.eventhub_name}{path}", body)
        reply = connection.getresponse()
        text = reply.read()
    except OSError as failure:
        condition = error.ErrorCondition.SocketError
        raise error.AMQPConnectionError(condition, description=str(failure)) from None
    finally:
        connection.close()
    if reply.status != 200:
        raise error.MessageSendFailed(b"com.microsoft:server-busy", description=text)
    return text


def _open(producer):
    def send_message(batch, timeout):
        assert sum(map(len, batch.data)) <= LIMIT
        events = [b"".join(decode_payload(memoryview(it)).data) for it in batch.data]
        _post(producer._client, f"/{producer._partition}", b"[%b]" % b",".join(events))

    link = SimpleNamespace(remote_max_message_size=LIMIT)
    producer._handler = SimpleNamespace(_link=link, send_message=send_message, close=lambda: None)
    producer._max_message_size_on_link, producer.running = LIMIT, True


_client_base.ConsumerProducerMixin._open = _open
_client_base.ClientBase._get_partition_ids = lambda client: json.loads(_post(client, ""))

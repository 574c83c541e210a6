"""Sends messages from one paho client to another, and then cuts the sender off: PORT TRANSPORT PROTOCOL_LEVEL."""

import queue
import socket
import sys

from paho.mqtt import client as mqtt

PORT, TRANSPORT, PROTOCOL = int(sys.argv[1]), sys.argv[2], int(sys.argv[3])
PATIENCE = 60
events = queue.Queue()


def connect(will=None):
    # Version 2 of paho wants to be told which callbacks it has.
    callbacks = [mqtt.CallbackAPIVersion.VERSION2] if hasattr(mqtt, "CallbackAPIVersion") else []
    client = mqtt.Client(*callbacks, protocol=PROTOCOL, transport=TRANSPORT, reconnect_on_failure=False)
    client.on_connect = client.on_subscribe = lambda *_: events.put("answered")
    client.on_message = lambda _client, _data, message: events.put((message.topic, message.qos, message.payload))
    if will:
        client.will_set("paho/will", will, qos=1)
    client.connect("127.0.0.1", PORT)
    client.loop_start()
    assert events.get(timeout=PATIENCE) == "answered"
    return client


receiver, sender = connect(), connect(will=b"gone")
receiver.subscribe("paho/#", qos=2)
assert events.get(timeout=PATIENCE) == "answered"

batches = [[(f"paho/{qos}", qos, b"%d" % number) for number in range(100)] for qos in range(3)]
batches.append([("paho/large", 1, bytes(range(256)) * 1000)])
for batch in batches:
    for topic, qos, payload in batch:
        sender.publish(topic, payload, qos)
    assert [events.get(timeout=PATIENCE) for _ in batch] == batch

# Over WebSocket, paho's socket is a wrapper.
getattr(sender.socket(), "_socket", sender.socket()).shutdown(socket.SHUT_RDWR)
assert events.get(timeout=PATIENCE) == ("paho/will", 1, b"gone")
print(f"{sum(map(len, batches))} messages, and the will")

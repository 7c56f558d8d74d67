"""The protobuf messages of an XPlane file, with only the fields that we read.

Text is declared as bytes, because protobuf refuses a whole message over one name that is not UTF-8.
"""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

PLANES, LINES, EVENTS = 1, 3, 4  # the fields of a space, a plane and a line that hold nearly all of a file

# Each field's number and type. A type in brackets is repeated.
_MESSAGES = {
    "Space": {"errors": (2, "[bytes]"), "warnings": (3, "[bytes]"), "hosts": (4, "[bytes]")},
    "Plane": {
        "name": (2, "bytes"),
        "event_metadata": (4, "[Entry]"),
        "stat_metadata": (5, "[StatEntry]"),
        "stats": (6, "[Stat]"),
    },
    "Entry": {"key": (1, "int64"), "value": (2, "EventMetadata")},
    "EventMetadata": {"name": (2, "bytes"), "stats": (5, "[Stat]")},
    "StatEntry": {"key": (1, "int64"), "value": (2, "StatMetadata")},
    "StatMetadata": {"name": (2, "bytes")},
    "Line": {"id": (1, "int64"), "name": (2, "bytes"), "timestamp_ns": (3, "int64"), "events": (EVENTS, "[Event]")},
    "Event": {
        "metadata_id": (1, "int64"),
        "offset_ps": (2, "int64"),
        "duration_ps": (3, "int64"),
        "stats": (4, "[Stat]"),
    },
    "Stat": {
        "metadata_id": (1, "int64"),
        "unsigned": (3, "int64"),
        "signed": (4, "int64"),
        "text": (5, "bytes"),
        "reference": (7, "int64"),  # to the stat metadata whose name is the value
    },
}


def _classes(*wanted: str) -> list[Any]:
    Field = descriptor_pb2.FieldDescriptorProto
    scalars = {"int64": Field.TYPE_INT64, "bytes": Field.TYPE_BYTES}
    file = descriptor_pb2.FileDescriptorProto(name="xplane.proto", syntax="proto3")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for field_name, (number, declared) in fields.items():
            type_ = declared.strip("[]")
            message.field.add(
                name=field_name,
                number=number,
                label=Field.LABEL_OPTIONAL if type_ == declared else Field.LABEL_REPEATED,
                type=scalars.get(type_, Field.TYPE_MESSAGE),
                type_name=None if type_ in scalars else f".{type_}",
            )
    pool = descriptor_pool.DescriptorPool()  # our own, so that the names cannot clash with TensorFlow's
    pool.Add(file)
    return [message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in wanted]


Space, Plane, Line = _classes("Space", "Plane", "Line")

"""The built-in transforms and filters: plain Python, lifted like any user's function.

The supervisor imports a module to check its parameters, so heavy imports wait for set-up.
"""

# INDEX only speeds up look-ups, so a new module need not be listed. See `entries_in`.
INDEX = {
    "text": "capitalize lowercase uppercase trim remove-punctuation append prepend-value "
    "tokenize truncate-characters truncate-words",
    "regex": "regex-extract regex-replace",
    "arithmetic": "add subtract multiply divide modulo ceil floor round",
    "two_fields": "add-field subtract-field multiply-field divide-field modulo-field "
    "append-field prepend-field replace-field",
    "casting": "cast-data-type",
    "dates": "parse-date format-date",
    "privacy": "mask hash hmac",
    "fields": "replace-constant default new-field drop-field rename-field",
    "json_text": "rename-key-json-structure",
    "lookup": "lookup",
    "records": "select flatten explode",
    "conditions": "empty not-empty equal not-equal greater-than less-than contain start-with "
    "end-with reg-exp",
    "dedupe": "dedupe",
    "inline": "user-defined-transformation user-defined-record-transformation "
    "user-defined-filter user-defined-record-filter",
    "payloads.cbor": "cbor-to-json",
    "payloads.metadata": "inject-metadata inject-path extract-timestamp",
    "payloads.patch": "json-patch",
    "payloads.structs": "struct-to-json",
    "payloads.encodings": "base64 embed-in-json change-content-type data-url",
    "payloads.calls": "webhook",
    "payloads.location": "location",
}
HELPERS = "common payloads.common"

"""A generator of the user's as a source. Only a worker loads it, so it is only declared here."""

from rowlift.catalog.declaration import GENERATOR, INCREMENTAL, Declaration
from rowlift.catalog.parameters import Parameter
from rowlift.catalog.values import Word, value_type

ENTRIES = [
    Declaration(
        key=GENERATOR,
        use="source",
        description=(
            "Read the dicts that a generator yields, plain or async.\n\n"
            'It is usually written as `input: {function: "module:name"}`. '
            "Any other parameters are its `config`."
        ),
        parameters=(
            Parameter("function", value_type(Word), "The generator, as `module:name`."),
            INCREMENTAL,
        ),
        open_ended=True,
        location=__name__,
    )
]

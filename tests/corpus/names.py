"""People and companies."""

import re
import string
import unicodedata

from .case import Sample

# fmt: off
sample = Sample(
    name=["ada lovelace", "  GRACE HOPPER ", "Alan M. Turing", "Dr. Mary O'Neil", "Smith, John",
          "jean-luc  picard", "Ludwig van Beethoven", "Cher", "José Álvarez", "ronald mcdonald jr.",
          "", None],
    first=["ada", " Grace", "Alan", "MARY", "John", "jean-luc", "Ludwig", "Cher", "José", "Bob",
           "test", None],
    middle=[None, "Brewster", "M", None, "", None, "van", None, "María", "t", None, None],
    last=["lovelace", "HOPPER ", "Turing", "o'neil", "Smith", "picard", "Beethoven", "", "Álvarez",
          "mcdonald", "Test", "Nguyễn"],
    gender=["F", "female", "M", "f", "Male", " m ", "MALE", "x", "M", "unknown", "", None],
    company=["Acme Inc.", "Globex, LLC", "initech ltd", "Smith & Sons", "The Widget Co",
             "UMBRELLA CORP", "Müller GmbH", "Hooli", "Stark Industries (UK)", "n/a", " Wonka  Ltd.",
             None],
    age=[36, 85, 41, 17, 29, 59, 56, 77, 8, 130, -1, None],
)
# fmt: on

TITLES = ("mr", "mrs", "ms", "miss", "dr", "prof")
PARTICLES = {"van", "von", "de", "der", "la", "di"}
NICKNAMES = {"bob": "Robert", "bill": "William", "liz": "Elizabeth", "jim": "James"}
LEGAL_SUFFIX = re.compile(r"[,\s]+(inc|llc|ltd|corp|co|gmbh)\.?$", re.IGNORECASE)


@sample.field("name")
def tidy_name(value, row):
    return value.strip().title()


@sample.field("name")
def squeeze_name(value, row):
    return " ".join(value.split()) if value else value


@sample.field("name")
def capitalise_words(value, row):
    if value is None:
        return None
    return " ".join(word.capitalize() for word in value.split())


@sample.field("name")
def capwords(value, row):
    return string.capwords(value or "")


@sample.field("name")
def first_name(value, row):
    parts = value.split()
    if len(parts) > 0:
        return parts[0]
    else:
        return ""


@sample.field("name")
def surname(value, row):
    try:
        return value.strip().rsplit(" ", 1)[1]
    except (AttributeError, IndexError):
        return None


@sample.field("name")
def flip_last_first(value, row):
    """'Smith, John' -> 'John Smith'"""
    if value and "," in value:
        last, first = value.split(",", 1)
        return f"{first.strip()} {last.strip()}"
    return value


@sample.field("name")
def initials(value, row):
    return "".join(part[0].upper() + "." for part in (value or "").split())


@sample.field("name")
def drop_title(value, row):
    if not value:
        return value
    words = value.split()
    if words[0].lower().rstrip(".") in TITLES:
        words = words[1:]
    return " ".join(words)


@sample.field("name")
def keep_particles_low(value, row):
    if value is None:
        return None
    result = []
    for word in value.lower().split():
        if word in PARTICLES:
            result.append(word)
        else:
            result.append(word.capitalize())
    return " ".join(result)


@sample.field("name")
def drop_suffix(value, row):
    return re.sub(r",?\s+(jr|sr|ii|iii|iv)\.?$", "", value, flags=re.I)


@sample.field("name")
def strip_accents(value, row):
    if value is None:
        return None
    decomposed = unicodedata.normalize("NFKD", value)
    return "".join(c for c in decomposed if not unicodedata.combining(c))


@sample.field("last")
def celtic_case(value, row):
    name = value.strip().capitalize()
    if name.startswith("Mc") and len(name) > 2:
        name = "Mc" + name[2].upper() + name[3:]
    elif name.startswith("O'"):
        name = "O'" + name[2:].capitalize()
    return name


@sample.field("last")
def hide_surname(value, row):
    return value[:1].upper() + "*" * (len(value) - 1)


@sample.field("first")
def formal_first_name(value: str | None, row: dict) -> str | None:
    if value is None:
        return None
    key = value.strip().lower()
    return NICKNAMES.get(key, key.title())


@sample.field("name")
def full_name(value, row):
    parts = [row.get("first"), row.get("middle"), row.get("last")]
    return " ".join(p.strip() for p in parts if p)


@sample.field("name")
def username(value, row):
    return (row["first"].strip()[0] + row["last"].strip()).lower().replace("'", "")[:8]


@sample.field("gender")
def gender_code(value, row):
    match (value or "").strip().lower():
        case "m" | "male":
            return "M"
        case "f" | "female":
            return "F"
        case "":
            return None
        case _:
            return "X"


@sample.field("company")
def company_key(value, row):
    if not isinstance(value, str):
        return None
    name = LEGAL_SUFFIX.sub("", value.strip())
    return name.lower().removeprefix("the ").replace("&", "and")


@sample.field("age")
def age_band(value, row):
    if value is None or not 0 <= value <= 120:
        return "unknown"
    if value < 18:
        return "minor"
    low = value // 10 * 10
    return "%d-%d" % (low, low + 9)


@sample.filter
def not_a_test_person(row):
    return "test" not in (row["first"] or "").lower() and row["last"].lower() != "test"


@sample.filter
def adults(row):
    return row["age"] is not None and row["age"] >= 18


@sample.record
def split_name(row):
    first, _, rest = (row["name"] or "").strip().partition(" ")
    row["first"] = first
    row["last"] = rest or None
    del row["name"]
    return row


@sample.record
def strip_everything(row):
    return {k: v.strip() if isinstance(v, str) else v for k, v in row.items()}

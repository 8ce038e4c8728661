"""Streets, postcodes, countries and coordinates."""

import math
import re

from .case import Sample

# fmt: off
sample = Sample(
    street=["12 Main St", "450 north oak avenue", "7 Elm Rd., Apt 4B", "PO Box 1234", "221B Baker Street",
            " 9  High   St. ", "1600 Lake Blvd Suite 200", "88 Pine Dr #12", "Hauptstraße 5",
            "p.o. box 9", "", None],
    city=["Springfield", "new york", "BOSTON", "St. Louis", "London", "leeds ", "Austin, TX", "NYC",
          "Köln", "Saint Paul", "unknown", None],
    state=["IL", "New York", "ma", "MO", None, None, "Texas", "N.Y.", None, "mn ", "", "CA"],
    postcode=["62704", "10001-1234", "2134", "63101", "nw16xe", "LS1 4AP", "787011234", " 10002", "50667",
              "55101.0", "", None],
    country=["US", "USA", "United States", "us", "UK", "United Kingdom", "U.S.A.", "US", "Deutschland",
             "US", "", None],
    lat=[39.7817, 40.712776, 42.3601, 38.627, 51.523767, 53.8008, 30.2672, 40.7157, 50.9375, 0.0, 999.0,
         None],
    lon=[-89.6501, -74.005974, -71.0589, -90.1994, -0.158555, -1.5491, -97.7431, -73.9863, 6.9603, 0.0,
         200.5, None],
)
# fmt: on

STREET_TYPES = {"st": "Street", "rd": "Road", "ave": "Avenue", "blvd": "Boulevard", "dr": "Drive"}
STATES = {"new york": "NY", "texas": "TX", "california": "CA", "illinois": "IL"}
COUNTRIES = {
    "US": ["us", "usa", "united states"],
    "GB": ["uk", "gb", "united kingdom", "great britain"],
    "DE": ["de", "germany", "deutschland"],
}
ABBREVIATIONS = [(r"\bSTREET\b", "ST"), (r"\bAVENUE\b", "AVE"), (r"\bNORTH\b", "N")]
UNIT = re.compile(r"(?:apt|suite|unit|#)\s*(?P<unit>\w+)", re.I)
DEPOT = (41.8781, -87.6298)


@sample.field("street")
def expand_street_type(value, row):
    if not value:
        return value
    return " ".join([STREET_TYPES.get(w.lower().strip(".,"), w) for w in value.split()])


@sample.field("street")
def postal_style(value, row):
    text = (value or "").upper()
    for pattern, short in ABBREVIATIONS:
        text = re.sub(pattern, short, text)
    return text.strip()


@sample.field("street")
def house_number(value, row):
    m = re.match(r"\s*(\d+[A-Za-z]?)\b", value)
    if m is None:
        return None
    return m.group(1)


@sample.field("street")
def unit_number(value, row):
    match = UNIT.search(value) if value else None
    return match.group("unit").upper() if match else ""


@sample.field("street")
def is_po_box(value, row):
    return value is not None and value.lower().replace(".", "").replace(" ", "").startswith("pobox")


@sample.field("street")
def one_line(value, row):
    return ", ".join(filter(None, [value, row["city"], row["state"], row["postcode"]]))


@sample.field("city")
def tidy_city(value, row):
    if value == None or value.strip() == "" or value == "unknown":
        return None
    city = value.split(",")[0]
    city = city.strip()
    city = city.title()
    if city == "Nyc":
        city = "New York"
    return city


@sample.field("city")
def saint(value, row):
    return re.sub(r"^St\.? ", "Saint ", value) if value else value


@sample.field("city")
def without_umlauts(value, row):
    table = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ß": "ss"})
    return value.translate(table)


@sample.field("state")
def state_code(value, row):
    if not value:
        return None
    cleaned = value.replace(".", "").strip()
    if len(cleaned) == 2:
        return cleaned.upper()
    return STATES[cleaned.lower()]


@sample.field("postcode")
def zip5(value, row):
    return value.strip().split("-")[0].split(".")[0][:5].zfill(5)


@sample.field("postcode")
def zip_plus_four(value, row):
    if value and len(value) == 9 and value.isdigit():
        return value[:5] + "-" + value[5:]
    return value


@sample.field("postcode")
def uk_postcode(value, row):
    if row["country"] not in ("UK", "United Kingdom"):
        return value
    compact = value.replace(" ", "").upper()
    return f"{compact[:-3]} {compact[-3:]}"


@sample.field("country")
def country_code(value, row):
    name = (value or "").lower().replace(".", "").strip()
    for code, spellings in COUNTRIES.items():
        if name in spellings:
            return code
    return None


@sample.field("lat")
def coarse_latitude(value, row):
    return None if value is None else round(value, 2)


@sample.field("lon")
def wrap_longitude(value, row):
    return (value + 180) % 360 - 180


@sample.field("lat")
def latitude_text(value, row):
    hemisphere = "N" if value >= 0 else "S"
    degrees = int(abs(value))
    minutes = (abs(value) - degrees) * 60
    return f"{degrees}°{minutes:05.2f}'{hemisphere}"


def haversine(lat1, lon1, lat2, lon2):
    dlat = math.radians(lat2 - lat1)
    dlon = math.radians(lon2 - lon1)
    a = (
        math.sin(dlat / 2) ** 2
        + math.cos(math.radians(lat1)) * math.cos(math.radians(lat2)) * math.sin(dlon / 2) ** 2
    )
    return 2 * 6371 * math.asin(math.sqrt(a))


@sample.record
def distance_to_depot(row):
    if row["lat"] is None or row["lon"] is None:
        row["km"] = None
    else:
        row["km"] = round(haversine(row["lat"], row["lon"], *DEPOT), 1)
    return row


@sample.record
def state_from_city(row):
    if row["city"] and "," in row["city"]:
        city, state = [part.strip() for part in row["city"].split(",")]
        row.update(city=city, state=state)
    return row


@sample.filter
def plausible_position(row):
    lat, lon = row["lat"], row["lon"]
    if lat is None or lon is None:
        return False
    return -90 <= lat <= 90 and -180 <= lon <= 180 and (lat, lon) != (0, 0)


@sample.filter
def valid_zip(row):
    return re.fullmatch(r"\d{5}(-\d{4})?", row["postcode"] or "") is not None


@sample.filter
def complete_address(row):
    required = ["street", "city", "postcode"]
    return all(row[name] not in (None, "") for name in required)

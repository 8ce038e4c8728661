"""Sensor readings, network addresses and log lines."""

import ipaddress
import math
import re

from .case import Sample

NAN = float("nan")
# fmt: off
sample = Sample(
    device=["plant1/line2/temp-01", "plant1/line2/temp-02", "plant2/line1/hum-07", "plant2/line9/temp-11",
            "PLANT1/LINE3/temp-03", "lab/bench/sim-01", "plant3/line1/flow-02", "plant1/line1/temp-04",
            "köln/line1/temp-05", "orphan", "", None],
    temp=[21.5, 22.13, -4.0, 36.6, 19.95, 100.0, 0.0, 85.25, 18.4, -999.0, NAN, None],
    humidity=[40.0, 55.5, 81.2, 30.0, 47.3, 12.0, 99.9, 101.5, 63.0, 0.0, 50.0, None],
    millivolts=[4200, 3700, 3950, 3300, 3010, 4105, 3600, 2900, 3850, 4350, 0, None],
    flags=[0, 1, 2, 5, 128, 255, 16, 3, 65535, 32768, 4, None],
    rssi=[-45, -67, -80, -91, -55, -72, -60, -100, -30, -85, 0, None],
    mac=["00:1A:2B:3C:4D:5E", "00-1a-2b-3c-4d-5f", "001a.2b3c.4d60", "001A2B3C4D61", "aa:bb:cc:dd:ee:ff",
         "AA:BB:CC:00:11:22", " 02:00:00:00:00:01", "02:00:00:00:00:02", "02:00:00:00:00:03", "zz", "", None],
    ip=["192.168.1.10", "10.0.0.5", "203.0.113.7", "198.51.100.23", "172.16.4.1", "192.0.2.200", "10.1.2.3",
        "203.0.113.99", "2001:db8::1", "999.1.1.1", "", None],
    weight=["12.5 kg", "300g", "2 lb", "0.75kg", "1500 g", "8 KG", "16 oz", "3.2 kg", "45", "heavy", "", None],
    agent=["Mozilla/5.0 (Windows NT 10.0) Chrome/120.0 Safari/537.36", "Mozilla/5.0 (iPhone) Safari/604.1",
           "Mozilla/5.0 (X11; Linux) Firefox/121.0", "curl/8.4.0", "Googlebot/2.1",
           "Mozilla/5.0 (Android 14) Chrome/119.0 Mobile", "Mozilla/5.0 Chrome/120.0 Edg/120.0",
           "python-requests/2.31", "Mozilla/5.0 (Macintosh) Safari/605.1", "-", "", None],
    log=["GET /index.html 200 512 12ms", "POST /api/orders 201 87 140ms", "GET /api/users/42 404 0 3ms",
         "GET /health 200 2 1ms", "PUT /api/users/7/roles/3 500 31 2300ms", "GET /img/a.png 304 0 2ms",
         "DELETE /api/orders/19 204 0 55ms", "GET /search 200 9120 310ms", "GET /café 200 77 9ms", "garbage",
         "", None],
)
# fmt: on

TO_KG = {"kg": 1.0, "g": 0.001, "lb": 0.45359237, "oz": 0.0283495}
BROWSERS = (("Edg/", "Edge"), ("Chrome/", "Chrome"), ("Firefox/", "Firefox"), ("Safari/", "Safari"))
LOG_LINE = re.compile(r"^(\w+) (\S+) (\d{3}) (\d+) (\d+)ms$")
LOW_BATTERY = 0x04


class Limits:
    COLDEST = -40.0
    HOTTEST = 85.0


def clamp(x, low, high):
    return max(low, min(high, x))


@sample.field("temp")
def fahrenheit(value, row):
    return round(value * 9 / 5 + 32, 1)


@sample.field("temp")
def drop_sentinel(value, row):
    if value is None or math.isnan(value) or value == -999:
        return None
    return value


@sample.field("temp")
def within_limits(value, row):
    if not Limits.COLDEST <= value <= Limits.HOTTEST:
        raise ValueError(f"{value} is outside the sensor's range")
    return value


@sample.field("temp")
def dew_point(value, row):
    gamma = math.log(row["humidity"] / 100) + 17.62 * value / (243.12 + value)
    return round(243.12 * gamma / (17.62 - gamma), 2)


@sample.field("humidity")
def nearest_half(value, row):
    return None if value is None else round(clamp(value, 0.0, 100.0) * 2) / 2


@sample.field("millivolts")
def battery_percent(value, row):
    return clamp(int((value - 3000) / (4200 - 3000) * 100), 0, 100)


@sample.field("flags")
def low_battery(value, row):
    return bool((value or 0) & LOW_BATTERY)


@sample.field("flags")
def signed_16(value, row):
    return value - (1 << 16) if value >= 1 << 15 else value


@sample.field("flags")
def flags_in_hex(value, row):
    return "0x{:04X}".format(value)


@sample.field("rssi")
def signal_quality(value, row):
    match value:
        case None | 0:
            return "none"
        case n if n >= -60:
            return "good"
        case n if n >= -80:
            return "fair"
        case _:
            return "poor"


@sample.field("mac")
def colon_mac(value, row):
    raw = re.sub("[^0-9a-fA-F]", "", value or "").lower()
    if len(raw) != 12:
        return None
    return ":".join(raw[i : i + 2] for i in range(0, 12, 2))


@sample.field("ip")
def anonymise_ip(value, row):
    octets = value.split(".")
    if len(octets) == 4:
        octets[-1] = "0"
    return ".".join(octets)


@sample.field("ip")
def private_ip(value, row):
    try:
        return ipaddress.ip_address(value).is_private
    except ValueError:
        return None


@sample.filter
def ipv4(row):
    parts = (row["ip"] or "").split(".")
    return len(parts) == 4 and all(p.isdigit() and int(p) <= 255 for p in parts)


@sample.field("weight")
def kilograms(value, row):
    m = re.match(r"(\d+(?:\.\d+)?)\s*([a-z]*)", (value or "").lower())
    if m:
        return float(m.group(1)) * TO_KG[m.group(2) or "kg"]


@sample.field("agent")
def browser(value, row):
    return next((name for marker, name in BROWSERS if marker in (value or "")), "Other")


@sample.field("log")
def route(value, row):
    return re.sub(r"/\d+", "/:id", value.split(" ")[1])


@sample.filter
def not_a_robot(row):
    return not re.search(r"bot|crawl|spider|curl|python", row["agent"] or "", re.IGNORECASE)


@sample.record
def parse_log(row):
    m = LOG_LINE.match(row["log"] or "")
    if m is None:
        return []
    method, path, status, size, millis = m.groups()
    return {
        "method": method,
        "path": path,
        "status": int(status),
        "bytes": int(size),
        "seconds": int(millis) / 1000,
        "error": status[0] in "45",
    }


@sample.record
def topic_parts(row):
    out = dict(row)
    out["site"], out["line"], out["sensor"] = row["device"].lower().split("/")
    return out


@sample.record
def public_reading(row):
    out = row.copy()
    for secret in ["ip", "mac", "agent"]:
        out.pop(secret, None)
    out.setdefault("unit", "C")
    return out

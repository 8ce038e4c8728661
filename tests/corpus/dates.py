"""Dates, timestamps and durations."""

import calendar
import datetime as dt
import re
from datetime import date, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

from .case import Sample

# fmt: off
sample = Sample(
    us_date=["01/31/2024", "12/25/2023", "2/9/2024", "07/04/1999", "02/29/2024", "10/01/2022", "11/11/2021",
             " 03/15/2024", "06/30/2020", "02/30/2024", "", None],
    any_date=["2024-01-31", "25/12/2023", "9 Feb 2024", "1999-07-04", "20240229", "2022-10-01",
              "11/11/2021", "March 15, 2024", "2020-06-30", "0000-00-00", "", None],
    stamp=["2024-01-31T09:30:00Z", "2023-12-25T23:59:59+01:00", "2024-02-09T00:00:00Z",
           "2024-07-04T12:00:00-05:00", "2024-02-29T18:45:10.250Z", "2022-10-01T06:05:04+00:00",
           "2021-11-11T11:11:11+05:30", "2024-03-15T08:00:00Z", "2020-06-30T22:15:00Z", "yesterday", "",
           None],
    ordered=[date(2024, 1, 31), date(2023, 12, 25), date(2024, 2, 9), date(2024, 7, 6), date(2024, 2, 29),
             date(2022, 10, 1), date(2021, 1, 3), date(2024, 3, 15), date(2020, 6, 30), date(2024, 12, 30),
             date(1900, 1, 1), None],
    shipped=[date(2024, 2, 2), date(2024, 1, 3), date(2024, 2, 9), None, date(2024, 3, 4), date(2022, 10, 20),
             date(2021, 1, 5), date(2024, 3, 14), date(2020, 7, 1), date(2025, 1, 2), date(9999, 12, 31),
             None],
    seen=[datetime(2024, 1, 31, 9, 30), datetime(2023, 12, 25, 23, 59, 59), datetime(2024, 2, 9),
          datetime(2024, 7, 6, 12, 7), datetime(2024, 2, 29, 18, 45, 10, 250000), datetime(2022, 10, 1, 6, 5),
          datetime(2021, 1, 3, 11, 11, 11), datetime(2024, 3, 15, 8), datetime(2020, 6, 30, 22, 15),
          datetime(2024, 12, 30, 16, 59), datetime(1970, 1, 1), None],
    epoch=[1706693400, 1703548799, 1707436800, 1720267620000, 1709232310, 1664604300, 1609672271,
           1710489600123, 1593555300, 1735577940, 0, None],
    serial=[45322, 45285, 45331, 45479, 45351, 44835, 44199, 45366, 44012, 45656, 0, None],
    duration=["01:30:00", "00:05:09", "12:00:01", "0:45:30", "02:15:00", "00:00:59", "10:10:10", "45:10",
              "100:00:00", "1h", "", None],
)
# fmt: on

FORMATS = ["%Y-%m-%d", "%d/%m/%Y", "%d %b %Y", "%B %d, %Y", "%Y%m%d"]
AS_OF = date(2025, 1, 1)
EXCEL_EPOCH = date(1899, 12, 30)


@sample.field("us_date")
def us_to_iso(value, row):
    return datetime.strptime(value, "%m/%d/%Y").strftime("%Y-%m-%d")


@sample.field("us_date")
def date_or_null(value, row):
    try:
        return dt.datetime.strptime(value.strip(), "%m/%d/%Y").date()
    except Exception:
        return None


@sample.field("us_date")
def reorder_by_hand(value, row):
    if not value:
        return None
    month, day, year = value.strip().split("/")
    return year + "-" + month.zfill(2) + "-" + day.zfill(2)


@sample.field("us_date")
def date_from_parts(value, row):
    m, d, y = map(int, value.split("/"))
    return date(y, m, d)


@sample.field("any_date")
def first_format_that_fits(value, row):
    if not value:
        return None
    for fmt in FORMATS:
        try:
            return datetime.strptime(value, fmt).date().isoformat()
        except ValueError:
            continue
    raise ValueError("unrecognised date: %s" % value)


@sample.field("any_date")
def year_in_text(value, row):
    years = re.findall(r"(?:19|20)\d\d", value or "")
    return int(years[0]) if years else None


@sample.field("stamp")
def to_utc(value, row):
    moment = datetime.fromisoformat(value.replace("Z", "+00:00"))
    return moment.astimezone(timezone.utc).isoformat()


@sample.field("stamp")
def day_of_stamp(value, row):
    return date.fromisoformat(value[:10]) if value else None


@sample.field("stamp")
def office_time(value, row):
    if not value:
        return None
    local = datetime.fromisoformat(value).astimezone(ZoneInfo("Europe/Berlin"))
    return local.strftime("%d.%m.%Y %H:%M")


@sample.field("ordered")
def quarter(value, row):
    return f"{value.year}-Q{(value.month - 1) // 3 + 1}"


@sample.field("ordered")
def fiscal_year(value, row):
    if value is None:
        return None
    return value.year + 1 if value.month >= 10 else value.year


@sample.field("ordered")
def week_start(value, row):
    return value - timedelta(days=value.weekday())


@sample.field("ordered")
def iso_week(value, row):
    year, week, _ = value.isocalendar()
    return f"{year}-W{week:02d}"


@sample.field("ordered")
def month_end(value, row):
    return value.replace(day=calendar.monthrange(value.year, value.month)[1])


@sample.field("ordered")
def whole_years(value, row):
    return AS_OF.year - value.year - ((AS_OF.month, AS_OF.day) < (value.month, value.day))


@sample.field("ordered")
def due_on_a_weekday(value, row):
    due = value + timedelta(days=30)
    while due.weekday() >= 5:
        due += timedelta(days=1)
    return due


@sample.field("shipped")
def drop_placeholder_date(value, row):
    if value and value.year in (1900, 9999):
        return None
    return value


@sample.field("seen")
def quarter_hour(value, row):
    return value.replace(minute=value.minute - value.minute % 15, second=0, microsecond=0)


@sample.field("seen")
def part_of_day(value, row):
    if value is None:
        return None
    hour = value.hour
    if hour < 6:
        part = "night"
    elif hour < 12:
        part = "morning"
    elif hour < 18:
        part = "afternoon"
    else:
        part = "evening"
    return f"{value:%A} {part}"


@sample.field("seen")
def to_epoch(value, row):
    return int(value.replace(tzinfo=timezone.utc).timestamp())


@sample.field("epoch")
def from_epoch(value, row):
    if not value:
        return None
    if value > 10**11:  # milliseconds
        value = value / 1000
    return datetime.fromtimestamp(value, tz=timezone.utc)


@sample.field("serial")
def from_excel(value, row):
    return EXCEL_EPOCH + timedelta(days=value) if value else None


@sample.field("duration")
def seconds(value, row):
    h, m, s = value.split(":")
    return int(h) * 3600 + int(m) * 60 + int(s)


@sample.filter
def recent_weekday_order(row):
    day = row["ordered"]
    return day is not None and day >= date(2023, 1, 1) and day.isoweekday() <= 5


@sample.record
def lead_time(row):
    if row["ordered"] and row["shipped"]:
        days = (row["shipped"] - row["ordered"]).days
    else:
        days = None
    row["lead_days"] = days
    row["late"] = days is not None and days > 5
    return row

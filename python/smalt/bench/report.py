"""The suite's records as a table and as a roofline plot."""

import math
import statistics
from html import escape
from typing import Any

Record = dict[str, Any]


def roof_share(record: Record) -> float:
    """Of the roofline: the measured copy bandwidth, or cuBLAS's measured rate on a large bf16 product."""
    least = max(record["bytes"] / record["bytes_per_second"], record["operations"] / record["operations_per_second"])
    return float(least / record["seconds"])


def line_of(record: Record) -> str:
    if "error" in record:
        return f"{record['name']:<38} FAILED: {record['error']}"
    seconds = record["seconds"]
    peers = "; ".join(
        f"{name} failed: {theirs}" if isinstance(theirs, str) else f"{theirs / seconds:.2f}x {name}"
        for name, theirs in record["peers"].items()
    )
    rates = f"{record['operations'] / seconds / 1e12:>9.3g} TFLOP/s{record['bytes'] / seconds / 1e9:>9.4g} GB/s"
    return f"{record['name']:<38}{seconds * 1e6:>10.1f} us{rates}{roof_share(record):>6.0%} of the roof  {peers}"


def summary_of(records: list[Record]) -> list[str]:
    ratios: dict[tuple[str, str], list[float]] = {}
    for record in records:
        for peer, seconds in record.get("peers", {}).items():
            if not isinstance(seconds, str):
                ratios.setdefault((record["name"].split()[0], peer), []).append(seconds / record["seconds"])
    return [
        f"{family}: {statistics.geometric_mean(each):.2f}x {peer} over {len(each)} rows, and {min(each):.2f}x at worst"
        for (family, peer), each in ratios.items()
    ]


def plot_of(records: list[Record]) -> str:
    """An SVG with a line for each row: Smalt's share of the roofline as a bar, and each peer's as a dot."""
    timed = [record for record in records if "seconds" in record]
    shares = [
        {"Smalt": roof_share(record)}
        | {
            name: roof_share(record | {"seconds": theirs})
            for name, theirs in record["peers"].items()
            if not isinstance(theirs, str)
        }
        for record in timed
    ]
    left, height = 280, 70 + 20 * len(timed)
    scale = 500 / max(math.ceil(max((max(each.values()) for each in shares), default=1) * 4) / 4, 1)
    title = f"Share of the roofline on {records[0]['device']}. Bars are Smalt, and dots its peers."
    parts = [f'<rect width="100%" height="100%" fill="white"/><text x="10" y="20">{escape(title)}</text>']
    for share in (0, 0.5, 1):
        x = left + share * scale
        parts.append(
            f'<path d="M{x} 48V{height - 15}" stroke="#999"/>'
            f'<text x="{x}" y="42" text-anchor="middle">{share:.0%}</text>'
        )
    for index, (record, share_of) in enumerate(zip(timed, shares, strict=True)):
        y = 60 + 20 * index
        parts.append(f'<text x="{left - 8}" y="{y + 4}" text-anchor="end">{escape(record["name"])}</text>')
        parts.append(
            f'<rect x="{left}" y="{y - 7}" width="{share_of.pop("Smalt") * scale:.1f}" height="14" fill="#4468b0"/>'
        )
        for name, share in share_of.items():
            parts.append(
                f'<circle cx="{left + share * scale:.1f}" cy="{y}" r="4" fill="#e08214">'
                f"<title>{escape(name)}</title></circle>"
            )
    font = 'font-family="sans-serif" font-size="12"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="820" height="{height}" {font}>'
    return "\n".join([head, *parts, "</svg>\n"])

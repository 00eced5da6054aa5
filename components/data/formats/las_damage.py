"""Finds the damage to a LAS file that laspy and lazrs would not report."""

import struct
from contextlib import suppress
from pathlib import Path
from typing import Any

from components.errors import BadInput

# Of the header: the minor version, the start of the points, the count of VLRs, and the start and the count of EVLRs.
COUNTS = struct.Struct("<25xB70xII131xQI")
VLR_BYTES, EVLR_BYTES = 54, 60
# Writers put 50,000 points in a chunk, whatever the file holds.
LARGEST_CHUNK = 20_000_000


def check_records(path: Path) -> None:
    """laspy reads as many records as the header counts, and takes those beyond the file's end for empty ones."""
    with path.open("rb") as file:
        minor, points, count, start, extended = COUNTS.unpack(file.read(COUNTS.size).ljust(COUNTS.size, b"\0"))
    end = start + extended * EVLR_BYTES if minor >= 4 and extended else 0
    if max(points, count * VLR_BYTES, end) > path.stat().st_size:
        raise BadInput(f"{path}: is cut short or damaged. It lacks records that its header counts")


def check_points(path: Path, header: Any) -> None:
    held = (path.stat().st_size - header.offset_to_point_data) // header.point_format.size
    if not header.are_points_compressed and held < header.point_count:
        raise BadInput(f"{path}: is cut short. It holds {max(held, 0):,} of its {header.point_count:,} points")
    if header.are_points_compressed and header.point_count and not _chunks_fit(path, header):
        raise BadInput(f"{path}: is damaged. Its table of compressed chunks does not fit the file")


def _chunks_fit(path: Path, header: Any) -> bool:
    """lazrs asks for the memory that the table names, and ends the whole process if there is not as much.

    laspy fills as much as the header's count of points needs, before it finds that the chunks hold fewer.
    """
    import lazrs

    size, layout = path.stat().st_size, lazrs.LazVlr(header.vlrs.get("LasZipVlr")[0].record_data)
    # A file can be read without its table.
    with path.open("rb") as file, suppress(lazrs.LazrsError):
        file.seek(header.offset_to_point_data)
        if 0 < (table := int.from_bytes(file.read(8), "little")) < size:
            file.seek(table + 4)  # past its version, to its length
            if int.from_bytes(file.read(4), "little") > size:
                return False
        file.seek(header.offset_to_point_data)
        chunks, most = lazrs.read_chunk_table(file, layout), max(header.point_count, LARGEST_CHUNK)
        counts, lengths = [count for count, _ in chunks], [length for _, length in chunks]
        return max(counts, default=0) <= most and sum(counts) >= header.point_count and sum(lengths) <= size
    return True

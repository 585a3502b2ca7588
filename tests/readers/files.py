"""Files in each format, as bytes, written by the libraries that people write them with."""

import io

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq


def saved(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def npy(array):
    return saved(lambda file: np.save(file, array))


def with_type(description):
    header = f"{{'descr': {description}, 'fortran_order': False, 'shape': (1,)}}\n".encode()
    return b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header + bytes(8)


def npz(**arrays):
    return saved(lambda file: np.savez_compressed(file, **arrays))


def xlsx(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return saved(book.save)


def far_corner():
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    return saved(book.save)


def parquet(table, **options):
    return saved(lambda file: pq.write_table(pa.table(table), file, **options))


def arrow(table, new=pa.ipc.new_file, compression=None):
    table, sink = pa.table(table), pa.BufferOutputStream()
    with new(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as writer:
        writer.write(table)
    return sink.getvalue().to_pybytes()

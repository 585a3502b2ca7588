"""With a client generated from openapi.json: upload, fetch a curve, and read an error."""

import io
import json
import struct
import sys

from normtrace_client import AuthenticatedClient
from normtrace_client.api.datasets import upload_dataset
from normtrace_client.api.questions import trace_curve
from normtrace_client.models import CurveRequest, DivergenceName, UploadDatasetFormat
from normtrace_client.types import File

url, key = sys.argv[1:]
with AuthenticatedClient(url, key) as client:
    losses = File(io.BytesIO(struct.pack("<3d", 0, 1, 3)))
    dataset = upload_dataset.sync(client=client, body=losses, format_=UploadDatasetFormat.F64)

    request = CurveRequest(DivergenceName.ALPHA, dataset=dataset.id, alpha=1, lambdas=[1])
    curve = trace_curve.sync(client=client, body=request)

    problem = trace_curve.sync(
        client=client, body=CurveRequest(DivergenceName.KL, dataset="0" * 64)
    )

print(json.dumps({"id": dataset.id, "n": curve.normalization[0], "code": problem.code}))

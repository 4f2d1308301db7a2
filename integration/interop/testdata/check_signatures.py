"""Signs the requests on standard input again with AWS's own library, and fails if one differs."""

import base64
import json
import os
import re
import sys

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

keys = Credentials(os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"])
signer = SigV4Auth(keys, sys.argv[1], os.environ["AWS_REGION"])
calls = json.load(sys.stdin)
for call in calls:
    sent = {name.lower(): values[0] for name, values in call["Header"].items()}
    parts = re.search(r"SignedHeaders=([^,]+), ?Signature=(\w+)", sent["authorization"])
    assert parts, sent["authorization"]
    headers = {name: sent[name] for name in parts[1].split(";") if name != "host"}
    request = AWSRequest(call["Method"], call["URL"], headers, base64.b64decode(call["Body"]))
    assert signer.payload(request) == sent["x-amz-content-sha256"], call["URL"]
    request.context["timestamp"] = sent["x-amz-date"]
    canonical = signer.canonical_request(request)
    assert signer.signature(signer.string_to_sign(request, canonical), request) == parts[2], canonical
print(len(calls))

"""The former place of `torchbisect.system.redaction`."""

from torchbisect.system.redaction import redact_text as redact_text

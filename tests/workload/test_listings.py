import pytest

from torchbisect.workload.project.listings import Listing, read_listing

PIP_LIST = """\
Package           Version    Editable project location
----------------- ---------- -------------------------
PyYAML            6.0.1
torch             2.1.0+cpu

[notice] A new release of pip is available: 23.0 -> 24.0
"""
CONDA_LIST = """\
# packages in environment at /opt/conda:
# Name                    Version                   Build  Channel
python                    3.10.13              h955ad1f_0
pytorch                   2.1.0              py3.10_cpu_0    pytorch
pyyaml                    6.0.1                    pypi_0    pypi
"""
COLLECT_ENV = """\
PyTorch version: 2.1.0+cu121
Is debug build: False
GCC version: (Ubuntu 11.4.0-1ubuntu1~22.04) 11.4.0
Python version: 3.10.12 (main, Nov 20 2023, 15:14:05) [GCC 11.4.0] (64-bit runtime)
Versions of relevant libraries:
[pip3] numpy==1.26.2
[pip3] torch==2.1.0
[conda] numpy                     1.26.2          py310h5f9d8c6_0
[conda] mkl                       2023.1.0         h213fc3f_46344
"""
SHOW_VERSIONS = """\
python                : 3.11.7.final.0
pandas                : 2.2.1
scipy                 : None
   sklearn: 1.4.0
- `transformers` version: 4.40.0
"""


@pytest.mark.parametrize(
    ("text", "listing"),
    [
        (PIP_LIST, Listing(pins={"pyyaml": "6.0.1", "torch": "2.1.0+cpu"})),
        ("PyYAML==6.0.1\r\nx == 1 or y\r\n", Listing(pins={"pyyaml": "6.0.1"})),
        (CONDA_LIST, Listing("3.10.13", {"pyyaml": "6.0.1"}, {"pytorch": "2.1.0"})),
        (
            COLLECT_ENV,
            Listing("3.10.12", {"numpy": "1.26.2", "torch": "2.1.0+cu121"}, {"mkl": "2023.1.0"}),
        ),
        (
            SHOW_VERSIONS,
            Listing(
                "3.11.7", labelled={"pandas": "2.2.1", "sklearn": "1.4.0", "transformers": "4.40.0"}
            ),
        ),
        ("Epoch 3\nIt broke in 2.1", Listing()),
    ],
)
def test_what_tools_print_is_read(text, listing):
    assert read_listing(text) == listing

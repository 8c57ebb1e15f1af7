"""The packages that are installed on the strength of an import alone.

An import's name says nothing certain about a package's name, and anybody may publish under a free
one. So this has only widely used packages, and no name that is common for a module of one's own.
"""

import re

from packaging.utils import canonicalize_name

_SAME_NAME = """
    accelerate aiofiles aiohttp aiosqlite albumentations alembic altair anndata annotated_types
    anyio apispec apscheduler argcomplete arrow arviz asgiref astroid astropy asttokens asyncpg
    attrs autograd awkward babel bcrypt beartype bidict bitarray black bleach blinker bokeh boltons
    boto3 botocore bottle bottleneck brotli cachetools cartopy catboost cattrs cbor2 celery cerberus
    certifi cffi cftime chardet charset_normalizer chex click cloudpickle colorama coverage croniter
    cryptography cssselect cvxpy cycler cython dacite dash dask dataclasses_json datasets dateparser
    deepdiff defusedxml diffusers dill diskcache distributed django docopt docutils duckdb dynaconf
    einops email_validator emoji equinox eventlet expecttest faker falcon fastapi fastavro
    fastparquet feedparser filelock fiona fire flake8 flask flask_login flask_restful
    flask_sqlalchemy flask_wtf flax folium fonttools freezegun frozendict frozenlist fsspec furl
    gensim geopandas gevent graphene graphviz greenlet gymnasium h11 h2 h5netcdf h5py holidays
    holoviews html5lib httpcore httpx huggingface_hub humanize hypothesis icalendar idna igraph
    ijson imageio importlib_metadata importlib_resources inflect inflection iso8601 isodate isort
    itsdangerous jax jaxlib jaxtyping jedi jinja2 jmespath joblib jsonpatch jsonpickle jsonpointer
    jsonschema keras kombu kornia lark libcst librosa lightgbm lightning litestar llvmlite loguru
    lxml lz4 mako markdown markdown2 markupsafe marshmallow mashumaro matplotlib mistune ml_dtypes
    mock more_itertools mpmath msgpack msgspec multidict mypy narwhals natsort nbconvert nbformat
    netaddr networkx nibabel nltk num2words numba numexpr numpy numpyro oauthlib omegaconf onnx
    onnxruntime onnxscript openpyxl opt_einsum optax optuna orjson packaging pandas pandera paramiko
    parso pathspec patsy peewee peft pendulum pexpect phonenumbers pikepdf pint pip platformdirs
    plotly plotnine pluggy polars prettytable prompt_toolkit psutil pyarrow pycountry pycparser
    pydantic pydantic_core pydantic_settings pydash pydicom pydot pyflakes pygments pylint pymc
    pymongo pyparsing pypdf pyproj pyrsistent pytest pytest_asyncio pytorch_lightning pytz qrcode
    rapidfuzz rasterio rdflib rdkit redis referencing regex reportlab requests requests_mock
    responses rich safetensors sanic scipy seaborn semver sentencepiece setuptools shapely
    simplejson six sniffio sortedcontainers soundfile soupsieve spacy sphinx sqlalchemy sqlglot
    sqlmodel sqlparse starlette statsmodels structlog sympy tablib tabulate tenacity tensorboard
    tensordict tensorflow termcolor textual threadpoolctl tifffile tiktoken time_machine timm
    tldextract tokenizers toml tomli tomli_w tomlkit toolz torch torch_geometric torchaudio
    torchmetrics torchvision tornado tqdm traitlets transformers trimesh trio twisted typeguard
    typer typing_extensions typing_inspect tzdata tzlocal ujson uncertainties unidecode urllib3
    uvicorn uvloop voluptuous watchdog wcwidth webargs websockets werkzeug wrapt wtforms xarray
    xgboost xlrd xlsxwriter xmlschema xmltodict yarl zarr zipp zstandard
    Cython IPython netCDF4 PyPDF2
"""
DISTRIBUTIONS: dict[str, str] = {name: canonicalize_name(name) for name in _SAME_NAME.split()} | {
    "Bio": "biopython",
    "Crypto": "pycryptodome",
    "OpenSSL": "pyopenssl",
    "PIL": "pillow",
    "attr": "attrs",
    "bs4": "beautifulsoup4",
    "cattr": "cattrs",
    "cv2": "opencv-python-headless",
    "dateutil": "python-dateutil",
    "dns": "dnspython",
    "docx": "python-docx",
    "dotenv": "python-dotenv",
    "fitz": "pymupdf",
    "fontTools": "fonttools",
    "functorch": "torch",
    "git": "gitpython",
    "graphql": "graphql-core",
    "grpc": "grpcio",
    "hydra": "hydra-core",
    "imblearn": "imbalanced-learn",
    "jose": "python-jose",
    "jwt": "pyjwt",
    "markdown_it": "markdown-it-py",
    "mpl_toolkits": "matplotlib",
    "nacl": "pynacl",
    "pkg_resources": "setuptools",
    "pptx": "python-pptx",
    "pylab": "matplotlib",
    "pywt": "pywavelets",
    "rest_framework": "djangorestframework",
    "ruamel": "ruamel-yaml",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "slugify": "python-slugify",
    "torchgen": "torch",
    "yaml": "pyyaml",
    "zmq": "pyzmq",
}
"""Import names and their distributions."""


def known_imports(code: str) -> list[str]:
    """List the packages that the code seems to import. It need not be valid Python."""
    modules = re.findall(r"""(?m)(?:^|[;'"])\s?(?:from|import) (\w+)""", code)
    return [DISTRIBUTIONS[module] for module in modules if module in DISTRIBUTIONS]


def distribution_of(name: str) -> str:
    """Return the package that people mean by a name such as ``sklearn``, ``PIL`` or ``PyTorch``."""
    plain = canonicalize_name(name)
    return {"pytorch": "torch", "pil": "pillow"}.get(plain) or DISTRIBUTIONS.get(name, plain)


def may_provide(distribution: str, module: str) -> bool:
    """Tell by the names alone: ``python-magic``, ``apache-tvm`` and ``pyserial`` may be theirs."""
    plain = canonicalize_name(module)
    if distribution in (plain, f"py{plain}", f"{plain}py", DISTRIBUTIONS.get(module)):
        return True
    return distribution in (f"python-{plain}", f"{plain}-python", f"{plain}-py", f"apache-{plain}")

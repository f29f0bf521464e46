"""The data files of a frozen program: models, templates, the page and the name of onnxruntime's wheel."""

from PyInstaller.utils.hooks import collect_data_files, collect_submodules, copy_metadata

from spr_runtime.model.loader import SHIPPED_MODELS, resolve_model_directory
from spr_runtime.model.session import get_installed_wheels

hiddenimports = collect_submodules("spr_runtime", filter=lambda name: "freezing" not in name)  # many load lazily
datas = [(str(resolve_model_directory(name)), f"spr_runtime/models/{name}") for name in SHIPPED_MODELS]
datas += collect_data_files("spr_runtime.output")
datas += collect_data_files("spr_runtime.service")
for wheel in get_installed_wheels():
    datas += copy_metadata(wheel)

"""The commands of `spr-train`. Each imports its dependencies lazily."""

from spr_runtime.cli import common
from spr_train.cli import corpus, simulate, training

app = common.create_app("Simulate riveted joints, train the generators on them, and export those to ONNX.")
app.command()(simulate.simulate)
app.command()(corpus.corpus)
app.command("import")(corpus.import_)
app.command()(training.train)
app.command()(training.search)
app.command()(training.export)
app.command()(training.evaluate)

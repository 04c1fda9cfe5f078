"""The list of commands in `viewcast --help`: by job, with the main road first."""

from typing import Any

from typer.core import TyperGroup

SECTIONS = {
    "Save bits on your videos": ("demo", "import", "savings", "encode", "play"),
    "Logs and audiences": ("inspect", "audience", "split", "data", "generate"),
    "Forecast and serve": ("predict", "serve", "snapshot", "forget", "export", "bench"),
    "Simulate streaming, and tiles": ("simulate", "package", "plan"),
    "Train and compare models": (
        *("evaluate", "train", "experiment", "leaderboard", "distill", "sampler"),
    ),
    "Saliency and sound maps": ("analyze", "maps", "train-saliency"),
}


class CommandsByJob(TyperGroup):
    """Typer groups commands only in Rich's help, which takes longer to load than all the rest."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for heading, names in SECTIONS.items():
            with formatter.section(heading):
                for name in names:
                    summary = (self.commands[name].help or "").partition("\n")[0]
                    formatter.write(f"  {name:{width}}  {summary}\n")

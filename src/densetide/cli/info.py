from json import dumps

from densetide.cli import options as shared


def info(model: shared.Model, table: shared.Table = None, json: shared.Json = False) -> None:
    """Show what a model holds, and the settings that it was made with."""
    from densetide import commands
    from densetide.cli.describing import describe_state

    facts = commands.info(model, table)
    print(dumps(facts) if json else "\n".join(describe_state(facts)))

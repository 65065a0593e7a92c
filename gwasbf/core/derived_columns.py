"""The names of the columns that `means` derives from a trait, and that other commands look for."""


def se_column(trait: str) -> str:
    return f"se({trait})"


def environment_column(trait: str, environment: str) -> str:
    return f"{trait}@{environment}"


def gxe_label(trait: str) -> str:
    return f"{trait} G×E"

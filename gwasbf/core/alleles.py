"""The kinds of allele that files write, as patterns for a whole allele in upper case."""

BASE = "[ACGT]"
SEQUENCE = "[ACGTN]+"
STRUCTURAL = r"<.*>|\*|.*[\[\]].*|\.[ACGTN]+|[ACGTN]+\."  # <DEL>, an overlap, or a breakend
# No allele in particular: a gVCF's "any other", and the mark of a site that has shown only one.
ANY_OTHER = ("<NON_REF>", "<*>", "<X>")
NO_ALLELE = (".", "0")
UNKNOWN_ALLELE = "?"  # of summary statistics that do not name it
COUNTED, OTHER = "counted", "other"  # of a matrix of numbers that does not name them

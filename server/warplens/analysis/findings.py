from warplens.model import Code

NOT_RUN = Code.NOT_RUN

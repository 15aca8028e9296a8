from warplens.analysis.pipeline import code_alone as code_alone
from warplens.analysis.pipeline import with_sass as with_sass

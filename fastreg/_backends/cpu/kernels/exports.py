"""All that the host calls: the kernels, and the functions that return a packer's address."""

from .packers.pack_columns import columns_packer as columns_packer
from .packers.pack_dense import column_panel_packer as column_panel_packer
from .packers.pack_dense import row_panel_packer as row_panel_packer
from .packers.pack_shuffled import shuffled_packer as shuffled_packer
from .packers.pack_subset import subset_packer as subset_packer
from .passes.compensated import merge_three_words as merge_three_words
from .passes.compensated import merge_two_words as merge_two_words
from .passes.extended import compensated_residual as compensated_residual
from .passes.extended import extended_gram as extended_gram
from .passes.features import monomials as monomials
from .passes.features import pairwise as pairwise
from .passes.forms import forms as forms
from .passes.minibatches import pack_shuffled_block as pack_shuffled_block
from .passes.minibatches import take_steps as take_steps
from .passes.narrow_gram import narrow_gram as narrow_gram
from .passes.residuals import predict as predict
from .passes.residuals import residual as residual
from .passes.wide_gram import wide_gram as wide_gram

from .errors import InputError as InputError, RunError as RunError
from .exporting import export as export
from .graphs.command import graph as graph
from .imitation.estimator import MetricImitation as MetricImitation
from .ranking.compare import compare as compare
from .ranking.estimators import GlobalRanker as GlobalRanker, LocalRanker as LocalRanker
from .ranking.order import order as order
from .ranking.rank import rank as rank
from .report.record import Answer as Answer, Report as Report, read_report as read_report
from .retrieval.duplicates.command import duplicates as duplicates
from .retrieval.evaluate import evaluate as evaluate
from .retrieval.extract import extract_features as extract_features
from .retrieval.group import group as group
from .retrieval.image_index import ImageIndex as ImageIndex
from .retrieval.imitate import imitate as imitate
from .retrieval.search import search as search
from .runtime.control import cancel as cancel, status as status
from .runtime.progress import Progress as Progress
from .settings.collections import (
    EvaluateSettings as EvaluateSettings,
    FeaturesSettings as FeaturesSettings,
    GroupSettings as GroupSettings,
    ImitateSettings as ImitateSettings,
    SearchSettings as SearchSettings,
)
from .settings.duplicates import DuplicatesSettings as DuplicatesSettings
from .settings.export import ExportSettings as ExportSettings
from .settings.graph import GraphSettings as GraphSettings
from .settings.ranking import (
    CompareSettings as CompareSettings,
    OrderSettings as OrderSettings,
    RankSettings as RankSettings,
)
from .settings.runs import CancelSettings as CancelSettings, StatusSettings as StatusSettings
from .settings.sr import SrSettings as SrSettings
from .settings.upscale import UpscaleSettings as UpscaleSettings
from .superres.sr import sr as sr
from .superres.upscale import upscale as upscale
from .superres.upscaler import Upscaler as Upscaler

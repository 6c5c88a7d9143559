from .errors import InputError as InputError, RunError as RunError
from .estimators.index import ImageIndex as ImageIndex
from .estimators.metric_imitation import MetricImitation as MetricImitation
from .estimators.rankers import GlobalRanker as GlobalRanker, LocalRanker as LocalRanker
from .estimators.upscaler import Upscaler as Upscaler
from .jobs.compare import compare as compare
from .jobs.evaluate import evaluate as evaluate
from .jobs.features import extract_features as extract_features
from .jobs.graph import graph as graph
from .jobs.group import group as group
from .jobs.imitate import imitate as imitate
from .jobs.order import order as order
from .jobs.rank import rank as rank
from .jobs.search import search as search
from .jobs.sr import sr as sr
from .jobs.status import cancel as cancel, status as status
from .jobs.upscale import upscale as upscale
from .report.record import Answer as Answer, Report as Report, read_report as read_report
from .runtime.progress import Progress as Progress
from .settings.collections import (
    EvaluateSettings as EvaluateSettings,
    FeaturesSettings as FeaturesSettings,
    GroupSettings as GroupSettings,
    ImitateSettings as ImitateSettings,
    SearchSettings as SearchSettings,
)
from .settings.graph import GraphSettings as GraphSettings
from .settings.ranking import (
    CompareSettings as CompareSettings,
    OrderSettings as OrderSettings,
    RankSettings as RankSettings,
)
from .settings.runs import CancelSettings as CancelSettings, StatusSettings as StatusSettings
from .settings.sr import SrSettings as SrSettings, UpscaleSettings as UpscaleSettings

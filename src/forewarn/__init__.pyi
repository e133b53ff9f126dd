# The public API. lazy_loader reads this file at run time, and accepts only relative imports.
from .api.alerts import list_alerts as list_alerts
from .api.alerts import send_alerts as send_alerts
from .api.automl import automl as automl
from .api.automl import load_estimator as load_estimator
from .api.feedback import add_feedback as add_feedback
from .api.feedback import list_feedback as list_feedback
from .api.fleet_config import init as init
from .api.history import accept_delivery as accept_delivery
from .api.history import list_deliveries as list_deliveries
from .api.history import undo_delivery as undo_delivery
from .api.incidents import incidents as incidents
from .api.inspection import inspect_score as inspect_score
from .api.inspection import inspect_train as inspect_train
from .api.kubeflow import compile_pipelines as compile_pipelines
from .api.kubeflow import wait as wait
from .api.models import adjust as adjust
from .api.models import list_models as list_models
from .api.models import promote as promote
from .api.models import rollback as rollback
from .api.models import show_model as show_model
from .api.monitoring import monitor as monitor
from .api.schedules import list_schedule as list_schedule
from .api.schedules import schedule as schedule
from .api.schedules import unschedule as unschedule
from .api.scoring import backtest as backtest
from .api.scoring import explain as explain
from .api.scoring import score as score
from .api.series import detect as detect
from .api.server import serve as serve
from .api.store_cleanup import clean_store as clean_store
from .api.training import TrainingRun as TrainingRun
from .api.training import demo as demo
from .api.training import train as train
from .core.errors import ForewarnError as ForewarnError
from .core.errors import InputError as InputError

__version__: str

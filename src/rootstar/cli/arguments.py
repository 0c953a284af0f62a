"""What the command line accepts."""

import argparse
from collections.abc import Sequence
from typing import Any

from rootstar import __version__

_COLUMN_OPTIONS = {
    "trials": "binomial trials",
    "offset": "added to the predictor",
    "weights": "precision weights for normal, gamma and inverse Gaussian; else counts of identical rows",
    "frequencies": "counts of identical rows",
    "event": "1 for an observed time, 0 for a right-censored one",
    "upper": "the upper end of an interval-censored time",
    "variances": "known variances, for a meta-analysis",
    "detection_limit": "values at or below it are left-censored",
    "entry": "the time at which a unit came under observation",
    "strata": "matched sets, or groups with a baseline hazard each",
    "time": "the steps of an AR(1) series",
}
MODEL_OPTIONS: tuple[str, ...] = (*_COLUMN_OPTIONS, "censoring", "df", "tuning", "start", "bounds", "by")
MODEL_OPTIONS += ("variance", "correlation", "dispersion", "zero_inflation")
FILE_OPTIONS = ("sheet", "decimal", "header_line", "last_line", "row_names", "encoding")
_TAKES_TEXT = {"--interest", "--value", "--offset", "--variance", "--weights", "--prior", "--where", "--values"}
_TAKES_TEXT |= {"--hypothesis"}


class _Once(argparse.Action):
    """A flag that takes one value. By itself, argparse would keep the last of several."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, flag: str | None = None) -> None:
        given = vars(namespace).setdefault("_given", set())
        if self.dest in given:
            raise argparse.ArgumentError(self, "was given twice, but takes one value. Keep one, or run once for each")
        given.add(self.dest)
        setattr(namespace, self.dest, values)


class _Assignments(argparse.Action):
    """NAME=VALUE pairs, from any number of uses of a flag, as a dict."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, flag: str | None = None) -> None:
        pairs = getattr(namespace, self.dest) or {}
        for name, value in values:
            if name in pairs:
                raise argparse.ArgumentError(self, f"gives {name!r} twice. Keep one")
            pairs[name] = value
        setattr(namespace, self.dest, pairs)


class _InOrder(argparse.Action):
    """Several flags add to one list, as (flag, value)."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, flag: str | None = None) -> None:
        setattr(namespace, self.dest, [*(getattr(namespace, self.dest) or ()), (self.option_strings[0][2:], values)])


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"write NAME=VALUE, not {text!r}")
    return name.strip().strip("`"), value.strip()


def _named_number(text: str) -> tuple[str, float]:
    name, value = _assignment(text)
    try:
        return name, float(value)
    except ValueError:
        raise argparse.ArgumentTypeError(f"write NAME=NUMBER, not {text!r}") from None


def _named_range(text: str) -> tuple[str, tuple[float | None, ...]]:
    name, ends = _assignment(text)
    try:
        low, high = (float(end) if end.strip() else None for end in ends.split(":"))
    except ValueError:
        raise argparse.ArgumentTypeError(f"write NAME=LOW:HIGH, with an end left empty if free, not {text!r}") from None
    return name, (low, high)


def _numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"write numbers with commas between them, not {text!r}") from None


def _named_numbers(text: str) -> tuple[str, list[float]]:
    name, values = _assignment(text)
    return name, _numbers(values)


def _picture(text: str) -> str:
    if not text.lower().endswith((".png", ".pdf", ".svg")):
        raise argparse.ArgumentTypeError(f"give a name that ends in .png, .pdf or .svg, not {text!r}")
    return text


def _yes_or_no(text: str) -> bool:
    if text not in ("yes", "no"):
        raise argparse.ArgumentTypeError(f"write yes or no, not {text!r}")
    return text == "yes"


def _add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", help="a CSV, TSV, Excel or Parquet file, or - for standard input")
    parser.add_argument("formula", help='such as "dead ~ log(dose) + sex"')
    model = parser.add_argument_group("model")
    model.add_argument("--family", default="normal", help="normal (the default), binomial, poisson, weibull, ...")
    model.add_argument("--link", help="the family's default if not given")
    for name, meaning in _COLUMN_OPTIONS.items():
        model.add_argument(f"--{name.replace('_', '-')}", metavar="COLUMN", help=meaning)
    model.add_argument("--censoring", help="whether the test stopped at a fixed count of failures or a fixed time")
    model.add_argument("--df", type=float, help="degrees of freedom of student_t")
    model.add_argument("--tuning", type=float, help="the tuning constant of huber")
    many: dict[str, Any] = {"action": _Assignments, "nargs": "+"}
    model.add_argument("--start", type=_named_number, metavar="NAME=NUMBER", help="makes the mean nonlinear", **many)
    model.add_argument("--bounds", type=_named_range, metavar="NAME=LOW:HIGH", help="for those parameters", **many)
    model.add_argument("--variance", metavar="EXPRESSION", help='multiplies sigma**2, such as "mu**g"')
    model.add_argument("--correlation", help="ar1, for autocorrelated errors")
    model.add_argument("--dispersion", metavar="FORMULA", help='a log-linear model for the spread, such as "~ group"')
    model.add_argument("--zero-inflation", metavar="FORMULA", help='a logistic model for extra zeros, such as "~ 1"')
    model.add_argument("--by", type=_assignment, metavar="NAME=COLUMN", help="a parameter for each level", **many)

    file = parser.add_argument_group("file, where it leaves these in doubt")
    file.add_argument("--sheet", help="a worksheet's name, or its number from 1")
    file.add_argument("--decimal", metavar="MARK", help="the decimal mark: . or ,")
    file.add_argument("--header-line", type=int, metavar="N", help="the line that names the columns")
    file.add_argument("--last-line", type=int, metavar="N", help="the line of the last observation")
    meaning = "whether a column that the header lacks is the first or the last"
    file.add_argument("--row-names", type=_yes_or_no, metavar="yes|no", help=meaning)
    file.add_argument("--encoding", help="such as cp1250")


def _add_where(group: Any, meaning: str) -> None:
    group.add_argument("--where", type=_assignment, action="append", nargs="+", metavar="COLUMN=VALUE", help=meaning)


def _add_features(group: Any) -> None:
    asked: dict[str, Any] = {"action": _InOrder, "dest": "asked"}
    group.add_argument("--mean", nargs=0, help="the mean response", **asked)
    group.add_argument("--quantile", type=float, metavar="P", help="a quantile: 0.1 for the B10 life", **asked)
    group.add_argument("--survival", type=float, metavar="TIME", help="the chance of lasting that long", **asked)
    group.add_argument("--probability", metavar="CATEGORY", help="the chance of one ordinal category", **asked)


def _add_interest(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("interest")
    asked: dict[str, Any] = {"action": _InOrder, "dest": "asked"}
    meaning = 'a parameter, or an expression such as "-Intercept / dose"'
    group.add_argument("--interest", metavar="EXPRESSION", help=meaning, **asked)
    _add_features(group)
    group.add_argument("--effective-dose", nargs=2, metavar=("MEAN", "COLUMN"), help="0.5 dose, for the ED50", **asked)
    group.add_argument(
        "--relative", action="store_true", help="MEAN is a share of the way from dose 0 to the far limit"
    )
    compared: dict[str, Any] = {"action": _InOrder, "dest": "compared", "nargs": 3, "metavar": ("COLUMN", "A", "B")}
    meaning = "the mean, or the interest above, at A less that at B, averaged over the rows"
    group.add_argument("--difference", help=meaning, **compared)
    group.add_argument("--ratio", help="the same, at A over that at B: a risk ratio or a relative potency", **compared)
    group.add_argument("--number-needed", help="1 over the difference: the number needed to treat", **compared)
    _add_where(group, "values of the columns; repeat it for more settings")
    group.add_argument("--name", action="append", help="what the output calls the interest; one for each")


def _add_hypothesis(parser: argparse.ArgumentParser) -> None:
    meaning = 'a term, or an equation such as "a = b"; repeat it for several that hold together'
    parser.add_argument("--hypothesis", action="append", metavar="TERM", help=meaning)


def _add_study(parser: argparse.ArgumentParser) -> None:
    meaning = "the truth; several numbers with commas between them make a grid"
    parser.add_argument(
        "--at", type=_named_numbers, action=_Assignments, nargs="+", metavar="NAME=NUMBER", help=meaning
    )
    parser.add_argument("--values", type=_numbers, metavar="A,B,...", help="true values of the interest, as a grid")
    parser.add_argument("--stop-time", type=float, metavar="TIME", help="when a planned life test ends")
    parser.add_argument("--stop-failures", type=int, metavar="N", help="the failure at which it ends")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    parser.add_argument(
        "--plot", type=_picture, metavar="FILE", help="also save a picture, such as study.png or study.pdf"
    )


def _add_output(parser: argparse.ArgumentParser, table: bool = True) -> None:
    parser.add_argument("--level", type=float, default=0.95, help="default: 0.95")
    if table:
        parser.add_argument("--json", action="store_true", help="print one JSON object")
        parser.add_argument("--csv", metavar="FILE", help="also save the table")


def _add_priors(parser: argparse.ArgumentParser) -> None:
    meaning = 'flat, jeffreys, matching, or such as "urea=normal(0, 0.02)"; repeat it for more'
    parser.add_argument("--prior", action="append", default=[], help=meaning)


def _add_simulation(parser: argparse.ArgumentParser, replicates: int | None) -> None:
    default = f"{replicates:,}" if replicates else "2,000, or fewer for a costly model"
    parser.add_argument("--replicates", type=int, default=replicates, help=f"default: {default}")
    parser.add_argument("--seed", type=int, default=0, help="default: 0")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="rootstar", description="Accurate likelihood inference from small samples.")
    parser.add_argument("--version", action="version", version=f"rootstar {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, meaning: str) -> argparse.ArgumentParser:
        each = commands.add_parser(name, help=meaning, description=f"{meaning[0].upper()}{meaning[1:]}.")
        each.register("action", None, _Once)
        return each

    demo = command("demo", "analyse the urine data that come with rootstar")
    demo.add_argument("--json", action="store_true", help="print one JSON object")

    infer = command("infer", "limits and p-values for one interest, for several, or for every parameter")
    anova = command("anova", "a test of each term of the formula")
    test = command("test", "a joint test of terms or constraints, or of a smaller model")
    pairwise = command("pairwise", "differences between the levels of a factor, with simultaneous limits")
    predict = command("predict", "confidence or prediction limits in new rows")
    effects = command("effects", "the fitted random effects")
    check = command("check", "test the model against its data, and plot the fit and the residuals")
    sensitivity = command("sensitivity", "posterior limits under several priors")
    coverage = command("coverage", "how often limits miss the truth, on this design")
    power = command("power", "how often a test rejects, on this design")
    report = command("report", "write the whole analysis as one HTML page")
    for each in (infer, anova, test, pairwise, predict, effects, sensitivity, coverage, power, report):
        _add_model(each)
        _add_output(each, table=each is not report)
    _add_model(check)
    _add_output(check)
    for each in (infer, sensitivity, coverage, power, report):
        _add_interest(each)
    methods = "wald, profile, rstar, lugannani_rice, calibrated or auto"
    for each in (infer, coverage, power):
        each.add_argument("--method", action="extend", nargs="+", help=methods)
        each.add_argument("--side", help="both (the default), lower or upper")
    for each in (anova, test, pairwise, predict):
        meaning = methods if each in (pairwise, predict) else "wald, profile, calibrated or auto"
        each.add_argument("--method", default="auto", help=meaning)
    for each in (infer, sensitivity, power, report):
        each.add_argument("--value", type=float, help="the value to test (default: that of no effect)")
    for each in (sensitivity, coverage, report):
        _add_priors(each)
    for each in (test, sensitivity, coverage, power, report):
        _add_simulation(each, None if each is report else 10_000)
    for each in (coverage, power):
        _add_study(each)
    for each in (test, power):
        _add_hypothesis(each)
    for each in (infer, pairwise):
        each.add_argument("--exponentiate", action="store_true", help="give odds, rate or hazard ratios")
    for each in (infer, predict):
        each.add_argument("--simultaneous", action="store_true", help="make the limits hold for all rows at once")
    infer.add_argument("--continuity", action="store_true", help="correct r* for continuity")
    test.add_argument("--against", metavar="FORMULA", help="a smaller model, fitted with the same options")
    test.add_argument(
        "--size", action="store_true", help="show how often each method rejects when the hypothesis holds"
    )
    pairwise.add_argument("factor", help="a column that enters the formula as a factor")
    pairwise.add_argument("--control", metavar="LEVEL", help="compare each other level with this one")
    pairwise.add_argument("--separate", action="store_true", help="do not adjust for making several comparisons")
    _add_where(pairwise, "values of other columns")
    predict.add_argument("--rows", metavar="FILE", help="a file of new rows; without it or --where, the data")
    _add_where(predict, "values of the columns; repeat it for more rows")
    predict.add_argument("--interval", default="confidence", help="confidence (the default) or prediction")
    predict.add_argument("--new-trials", type=int, metavar="N", help="the trials of a new binomial response")
    _add_features(predict)
    sensitivity.add_argument("--coverage", action="store_true", help="add each prior's coverage, by simulation")
    coverage.add_argument("--posterior-method", default="auto", help="auto (the true posterior) or rstar")
    check.add_argument("--replicates", type=int, help="default: 1,999, or fewer for a costly model")
    check.add_argument("--seed", type=int, default=0, help="default: 0")
    check.add_argument(
        "--plot", type=_picture, metavar="FILE", help="also save the fit and the residuals, as in fit.png"
    )
    check.add_argument("--along", metavar="COLUMN", help="the column to plot the fit against, where there is a choice")
    check.add_argument("--residuals", metavar="FILE", help="also save the quantile residuals as CSV")
    report.add_argument("--units", metavar="WORD", help="what to call the things observed, such as moths")
    report.add_argument("--output", required=True, metavar="FILE", help="such as report.html")

    draws = command("draws", "recover a likelihood from MCMC output")
    draws.add_argument("files", nargs="+", help="netCDF, CmdStan CSV or CODA files, or a table of draws")
    draws.add_argument("--interest", required=True, help="a variable, or an expression")
    draws.add_argument("--prior", required=True, help='what the draws were made under: flat, or "b=normal(0, 1)"')
    draws.add_argument("--nuisance", action="extend", nargs="*", metavar="NAME", help="the other parameters")
    draws.add_argument("--log-likelihood", metavar="NAME", help="the variable that holds it")
    draws.add_argument("--kind", action="extend", nargs="+", help="profile (the default) or modified")
    draws.add_argument("--value", type=float, help="a value to test")
    _add_output(draws)
    return parser


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    # argparse would take a value such as -Intercept/dose or -1e-3 for an option, unless it is joined to its flag.
    joined: list[str] = []
    for word in arguments:
        if joined and joined[-1] in _TAKES_TEXT and word[:1] == "-" and word[:2] != "--":
            joined[-1] += f"={word}"
        else:
            joined.append(word)
    return _parser().parse_args(joined, argparse.Namespace(arguments=list(arguments)))

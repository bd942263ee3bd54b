"""A readable summary of a run, for a notebook."""

from __future__ import annotations

import jinja2

from getm_scale.results.legend import Names, named_clusters, named_topics
from getm_scale.results.record import Results
from getm_scale.results.summary import MAX_ROWS, WORDS_SHOWN, describe_input, describe_scores

# The classes keep MathJax, in its second and third versions, from reading words between $ signs as formulas.
TEMPLATE = """
<div class="tex2jax_ignore mathjax_ignore">
<p><b>{{ heading }}</b>{% for line in lines %}<br>{{ line }}{% endfor %}</p>
{% for kind, rows in groups.items() if rows %}
<table>
<tr><th>{{ kind }}</th><th style="text-align:left">name</th><th>share</th><th style="text-align:left">words</th></tr>
{% for row in rows[:most_rows] %}
<tr><td>{{ row[kind] }} <span style="color:{{ row.colour }}">●</span></td>
<td style="text-align:left">{{ row.name }}</td><td>{{ "{:.1%}".format(row.share) }}</td>
<td style="text-align:left">{{ row.words.split()[:most_words] | join(" ") }}</td></tr>
{% endfor %}
</table>
{% if rows | length > most_rows %}<p>… and {{ rows | length - most_rows }} more</p>{% endif %}
{% endfor %}
</div>
"""


def summary_html(heading: str, results: Results, names: Names) -> str:
    return jinja2.Template(TEMPLATE, autoescape=True).render(
        heading=heading,
        lines=[*describe_input(results.metrics), describe_scores(results.metrics)],
        groups={
            "cluster": named_clusters(results, names).to_pylist(),
            "topic": named_topics(results, names).to_pylist(),
        },
        most_rows=MAX_ROWS,
        most_words=WORDS_SHOWN,
    )

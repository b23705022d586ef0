# Checks each pull request of a dbt project against the live graph. Copy it to .github/workflows/.
# It needs the variable LINEAGE_URL, the secret LINEAGE_KEY, and a dbt target named ci.
name: Lineage check

on: pull_request

permissions:
  contents: read
  pull-requests: write

jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"

      # The file lists dbt, your adapter, and streamlineage[dbt].
      - name: Install
        run: pip install --requirement requirements.txt

      # To compare types that no cast or contract states, run `dbt build` and `dbt docs generate` instead.
      - name: Compile
        run: dbt compile --target ci

      - name: Check
        env:
          STREAMLINEAGE_API_KEY: ${{ secrets.LINEAGE_KEY }}
          LINEAGE_URL: ${{ vars.LINEAGE_URL }}
        run: streamlineage check dbt target --server "$LINEAGE_URL" --format markdown > lineage.md

      - name: Comment
        if: ${{ !cancelled() }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: |
          if [ -s lineage.md ]; then
            gh pr comment "$NUMBER" --body-file lineage.md --edit-last --create-if-none
          fi

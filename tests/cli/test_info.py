def test_a_model_tells_what_it_needs_and_how_well_it_did(run, data):
    options = "--model", "knn", "--threshold", 0.3, "-o", "m.nearnet", "--json"
    trained = run("train", data, "-t", "Churn", *options).json
    found = run("info", "m.nearnet", "--json").json
    assert (found["features"], found["classes"]) == (["spend", "town", "joined"], ["no", "yes"])
    assert (found["positive"], found["threshold"], found["rows_held"]) == ("yes", 0.3, 120)
    assert found["score"]["accuracy"] == trained["accuracy"]
    shown = run("info", "m.nearnet").out
    for words in ("joined", "0.3 up", f"{trained['accuracy']:.1%}", "Holds 120 training rows"):
        assert words in shown


def test_every_command_that_applies_weights_says_so(run, data, new):
    options = "--model", "mlp", "--class-weight", "yes=10,no=1", "-o", "m.nearnet"
    said = 'class weights ("yes" 10, "no" 1) move the prediction'
    assert said in run("train", data, "-t", "Churn", *options).out
    assert said in run("predict", "m.nearnet", new).err
    assert said in run("evaluate", "m.nearnet", new).err
    assert (
        "from a probability of 0.2 up" in run("predict", "m.nearnet", new, "--threshold", 0.2).err
    )
    assert all(words in run("info", "m.nearnet").out for words in (said, "no training rows"))

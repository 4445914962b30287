"""What the inbox and the panel show, in a browser."""

from playwright.sync_api import expect

from tests.console.visitors import expect_standing, panel, press, review, with_reason
from tests.support.project import delete, edge, memory, merge, node

MARKUP = '</text></title></textarea><img src=x onerror="alert(1)">'


def test_a_decided_panel_shows_what_happened_and_not_todays_graph(project, page_of):
    project.apply(node("a", tier=1, kept=True), node("b"), node("same"), edge("ab", "a", "b"))
    decision = project.apply(merge("a", tier="1"), delete("edge", "ab"), node("c"), node("same"))
    project.apply(merge("a", tier=3), delete("node", "c"))
    page = page_of("viewer")
    page.goto(panel(project, decision))
    expect(page.locator(".differences .kind")).to_have_text(["~ Changed", "− Removed", "+ Added", "= Unchanged"])
    expect(page.locator("tbody.changed .value")).to_have_text(["1", '"1"'])
    for drawn, text in ((".node.changed .name", "a"), (".node.added .name", "c"), (".type.removed title", "ab")):
        expect(page.locator(drawn)).to_have_text(text)


def test_users_text_stays_text(project, page_of):
    cited = project.post("/evidence", {"content": MARKUP, "source": MARKUP}, by="proposer", expect=201)
    proposal = project.propose(
        node(MARKUP, MARKUP, **{MARKUP: MARKUP}),
        node("上海", name="<b>上海</b>"),
        edge(MARKUP, MARKUP, "上海", MARKUP),
        memory("create", MARKUP, content=f"{MARKUP}\0\u202e"),
        title=MARKUP,
        evidence_ids=[cited["id"]],
    )
    page = page_of("reviewer")
    expect(page.locator(".entries a")).to_have_text(MARKUP)
    page.goto(panel(project, proposal))
    review(page, "Approve", f"{MARKUP}\n同意")
    assert project.everything("/decisions")[0]["frozen"]["reason"] == f"{MARKUP}\n同意"
    expect(page.locator("h1")).to_have_text(MARKUP)
    expect(page.locator(".node .name").last).to_have_text("<b>上海</b>")
    expect(page.locator(".node title").first).to_have_text(MARKUP)
    expect(page.locator(".prose")).to_have_text(MARKUP + r"\u{0}\u{202e}")
    expect(page.locator("main img")).to_have_count(0)


def test_a_review_by_keyboard_alone(project, page_of):
    project.proposal()
    page = page_of("reviewer")

    def tab_to(selector):
        for _ in range(40):
            page.keyboard.press("Tab")
            if page.locator(f"{selector}:focus").count():
                return
        raise AssertionError(f"Tab never reaches {selector}")

    tab_to(".entries a")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    tab_to("#review-reason")
    page.keyboard.type("Not wanted.")
    tab_to("#reject")
    page.keyboard.press("Enter")
    expect_standing(page, "Rejected")
    expect(page.locator("#graph header")).to_contain_text("not applied")


def test_going_stale_shows_without_a_reload_and_keeps_what_was_typed(project, page_of):
    page = page_of("reviewer")
    page.goto(panel(project, project.propose(node("a", tier=1))))
    page.fill("#review-reason", "Half a thou")
    project.apply(node("a", tier=2))
    expect(page.locator("#standing h2")).to_have_text("This proposal is stale")
    expect(page.locator("#approve")).to_have_count(0)
    expect(page.locator("#review-reason")).to_have_value("Half a thou")
    expect(page.locator("#review-reason")).to_be_focused()


def test_an_author_may_withdraw_but_not_approve(project, page_of):
    page = page_of("admin")
    page.goto(panel(project, project.proposal(by="admin")))
    expect(page.locator("#verdict")).to_contain_text("author may not approve")
    expect(page.locator("#approve")).to_have_count(0)
    with_reason(page, "withdraw", "  ")
    expect(page.locator("#withdraw-reason:visible")).to_have_value("  ")  # refused, and still in its own form
    expect(page.locator("#review-reason")).to_have_value("")
    page.fill("#withdraw-reason", "Filed twice.")
    press(page, "Withdraw the proposal")
    expect_standing(page, "Withdrawn")


def test_the_largest_proposal_is_paged(project, page_of):
    project.apply(node("n9999", old=True))
    page = page_of("reviewer")
    page.goto(panel(project, project.propose(*(node(f"n{n}") for n in range(10_000)))))
    expect(page.locator(".differences tbody")).to_have_count(50)
    page.get_by_role("link", name="Last").click()
    expect(page.locator("#graph .pager span")).to_have_text("9,951–10,000 of 10,000")
    page.click("#only-changed")
    expect(page.locator(".differences bdi")).to_have_text(["n9999"])


def test_long_values_fit_a_phone_and_can_be_read_whole(project, page_of):
    long = "w" * 500
    proposal = project.propose(node(long, text=long * 3), node("b"), edge("e", long, "b"), title=long)
    project.register(active=False)
    owed = project.approve(project.proposal(title="长" * 500), 202)
    page = page_of("admin", viewport={"width": 360, "height": 740})
    for address in ("/console", panel(project, owed), panel(project, proposal)):
        page.goto(address)
        assert page.locator("html").evaluate("html => html.scrollWidth") == 360
    whole = page.get_by_role("link", name="902 more characters").get_attribute("href")
    assert page.request.get(whole).json()["operations"][0]["properties"] == {"text": long * 3}


def test_the_inbox_filters_pages_and_finds(project, new_project, page_of):
    project.register(active=False)
    degraded = project.approve(project.proposal(title="Refused"), 202)
    filed = [project.propose(node(f"n{n}"), title=f"Number {n}") for n in range(27)]
    other = new_project()
    theirs = other.proposal(title="Theirs")
    page = page_of("viewer")
    expect(page.locator("#show-open b, #show-degraded b, #show-stale b")).to_have_text(["27", "1", "0"])
    expect(page.locator("#recover-all")).to_have_count(0)
    page.click("#open-next")
    expect(page.locator(".entries a")).to_have_text(["Number 25", "Number 26"])
    page.click("#show-degraded")
    expect(page.locator(".entries a")).to_have_text(["Refused"])

    found = {filed[3]["id"].upper(): "Number 3", degraded["id"]: "Refused", degraded["frozen"]["replay_id"]: "Refused"}
    for id, title in (found | {theirs["id"]: "Inbox", "nonsense": "Inbox"}).items():
        page.get_by_label("Find by id").fill(id)
        with page.expect_navigation():
            page.keyboard.press("Enter")
        expect(page.locator("h1")).to_have_text(title)

    everyone = page_of("instance")
    expect(everyone.locator(f"#project-{project.id}, #project-{other.id}")).to_have_count(2)
    everyone.get_by_label("Project", exact=True).select_option(other.id)
    press(everyone, "Show")
    expect(everyone.locator(".entries a")).to_have_text(["Theirs"])


def test_an_open_page_ends_with_its_key(project, page_of):
    page = page_of("viewer")
    (key,) = (each for each in project.get("/keys", by="admin")["items"] if each["subject"] == "viewer")
    project.request("DELETE", f"/keys/{key['id']}", by="admin")
    expect(page.get_by_label("API key")).to_be_visible()
